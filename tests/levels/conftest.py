from learning.shortcuts import basis_files_read_once  # noqa: F401
