$header
//
// int ${name}_energy(const double *x, double *energy, double *gradient)
//   x and gradient hold x, y and z of each atom in turn. It returns 1 where x is so far from the
//   training data that the result is not a prediction, and else 0. Threads may call it at once.
@// void ${name}_dipole(const double *x, double *dipole)
@//   gives the dipole moment about the origin, in e times the unit of length.
// int ${name}_check(void)
//   prints how far this build is from stored values, and returns 0 if that is within rounding.
//
// Build with: cc -O2 ${name}.c -lm

#include <math.h>
#include <stdio.h>
#include <string.h>

$tables

static void surface(const double *x, double *energy, double *forces, int *activity) {
$body
}

int ${name}_energy(const double *x, double *energy, double *gradient) {
  double y[3 * $atoms], e[1] = {0}, f[3 * $atoms] = {0};
  int activity[1] = {0};
  for (int i = 0; i < 3 * $atoms; i++) y[i] = x[i] * $length;
  surface(y, e, f, activity);
  *energy = e[0] / $energy;
  for (int i = 0; i < 3 * $atoms; i++) gradient[i] = -f[i] * $length / $energy;
  return activity[0] > 0;
}

@static void moment(const double *x, double *dipole) {
@$dipole_body
@}
@
@void ${name}_dipole(const double *x, double *dipole) {
@  double y[3 * $atoms], d[3] = {0};
@  for (int i = 0; i < 3 * $atoms; i++) y[i] = x[i] * $length;
@  moment(y, d);
@  for (int i = 0; i < 3; i++) dipole[i] = d[i] / $length;
@}
@
int ${name}_check(void) {
  double energy, gradient[3 * $atoms], worst = 0.0;
  int failed = 0;
  for (int k = 0; k < $probes; k++) {
    ${name}_energy(probe_positions + 3 * $atoms * k, &energy, gradient);
    double miss = fabs(energy - probe_energies[k]);
    for (int i = 0; i < 3 * $atoms; i++) miss += fabs(gradient[i] - probe_gradients[3 * $atoms * k + i]);
@    double dipole[3];
@    ${name}_dipole(probe_positions + 3 * $atoms * k, dipole);
@    for (int i = 0; i < 3; i++) miss += fabs(dipole[i] - probe_dipoles[3 * k + i]);
    failed |= !(miss < $tolerance);
    worst = fmax(worst, miss);
  }
  printf("%s: the largest deviation from the stored values is %.1e\n", failed ? "FAILED" : "OK", worst);
  return failed;
}

// The driver. To link this file into a program, delete from here on.
int main(void) { return ${name}_check(); }
