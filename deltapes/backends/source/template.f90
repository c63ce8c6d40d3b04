$header
!
! use ${name}_surface
! call ${name}_energy(x, energy, gradient [, outside])
!   x and gradient are real(8) (3, $atoms). outside is true where x is so far from the training data
!   that the result is not a prediction. Threads may call it at once.
@! call ${name}_dipole(x, dipole)
@!   gives the dipole moment about the origin, in e times the unit of length.
! call ${name}_check(failed)
!   prints how far this build is from stored values.
!
! Build with: gfortran -O2 ${name}.f90

module ${name}_surface
implicit none
private
public :: ${name}_energy, ${name}_check
@public :: ${name}_dipole
integer, parameter :: dp = kind(1d0)

$tables

contains

recursive subroutine surface(x, energy, forces, activity)
  real(dp) :: x(0:*), energy(0:*), forces(0:*)
  integer :: activity(0:*)
$body
end subroutine surface

recursive subroutine ${name}_energy(x, energy, gradient, outside)
  real(dp), intent(in) :: x(3, $atoms)
  real(dp), intent(out) :: energy, gradient(3, $atoms)
  logical, intent(out), optional :: outside
  real(dp) :: y(3, $atoms), e(1)
  integer :: activity(1)
  y = x * $length
  e = 0
  activity = 0
  gradient = 0
  call surface(y, e, gradient, activity)
  energy = e(1) / $energy
  gradient = -gradient * $length / $energy
  if (present(outside)) outside = activity(1) > 0
end subroutine ${name}_energy

@recursive subroutine moment(x, dipole)
@  real(dp) :: x(0:*), dipole(0:*)
@$dipole_body
@end subroutine moment
@
@recursive subroutine ${name}_dipole(x, dipole)
@  real(dp), intent(in) :: x(3, $atoms)
@  real(dp), intent(out) :: dipole(3)
@  dipole = 0
@  call moment(x * $length, dipole)
@  dipole = dipole / $length
@end subroutine ${name}_dipole
@
subroutine ${name}_check(failed)
  logical, intent(out) :: failed
  real(dp) :: energy, gradient(3 * $atoms), miss, worst
@  real(dp) :: dipole(3)
  integer :: k, first
  failed = .false.
  worst = 0
  do k = 0, $probes - 1
    first = 3 * $atoms * k
    call ${name}_energy(probe_positions(first:), energy, gradient)
    miss = sum(abs(gradient - probe_gradients(first:first + 3 * $atoms - 1)))
    miss = miss + abs(energy - probe_energies(k))
@    call ${name}_dipole(probe_positions(first:), dipole)
@    miss = miss + sum(abs(dipole - probe_dipoles(3 * k:3 * k + 2)))
    failed = failed .or. .not. miss < $tolerance
    worst = max(worst, miss)
  end do
  print '(2a, es8.1)', trim(merge('FAILED', 'OK    ', failed)), &
    ': the largest deviation from the stored values is', worst
end subroutine ${name}_check

end module ${name}_surface

! The driver. To link this file into a program, delete from here on.
program ${name}_driver
  use ${name}_surface
  implicit none
  logical :: failed
  call ${name}_check(failed)
  if (failed) stop 1
end program ${name}_driver
