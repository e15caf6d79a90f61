module solver
  use iso_c_binding
contains
  subroutine sweep(x)
    real(c_double) :: x
    x = 3 / x  ! @sweep
    call inner
  contains
    subroutine inner
      x = 5 / x
    end subroutine
  end subroutine

  subroutine relax(x) bind(c, name="Relax")
    real(c_double) :: x(100)
    !$omp parallel do
    do i = 1, 100
      x(i) = 7 / x(i)
    end do
  end subroutine
end module

subroutine daxpy(x)
  x = x + 1
end subroutine
