"""Thread pools: whose work a worker does, and when it only waits."""

import pytest

OPENMP = """
volatile double sink;
static __attribute__((noinline)) void burn(long n) {
    double x = 1;
    while (n--) x = 7 / (x + 1);
    sink = x;
}

void even(long n) {
    #pragma omp parallel num_threads(2)
    burn(n);  // @even
    sink++;
}

int omp_get_thread_num(void);

void delegated(long n) {
    #pragma omp parallel num_threads(2)
    burn(omp_get_thread_num() ? n : n / 5);
    sink++;
}

void uneven(long n) {
    #pragma omp parallel num_threads(2)
    {
        #pragma omp master
        burn(n);
    }
    sink++;
}
"""


def test_openmp_workers_stand_under_their_caller(work, python, engine):
    work.compile("pool.c", OPENMP, "-fopenmp", "-fno-optimize-sibling-calls")
    script = """
        import ctypes
        pool = ctypes.CDLL("./pool.so")
        pool.even(60_000_000)  # @first
        pool.even(60_000_000)  # @second
        pool.uneven(60_000_000)  # @uneven
    """
    stacks = work.record(
        python, work.write("main.py", script), engine=engine, env={"OMP_WAIT_POLICY": "active"}
    ).stacks()
    assert stacks.under("burn").share("<module>") > 0.95
    for line in "first", "second":
        assert 0.25 < stacks.under("burn").share(f"<module>@{line}", "even", "even", ">burn") < 0.55, stacks
    assert stacks.under("burn").with_state("[spin wait]").seconds == 0
    assert stacks.under("<module>@uneven").with_state("[spin wait]").share_of(stacks.under("<module>@uneven")) > 0.1


def test_a_worker_that_outlasts_its_caller_stays_under_the_start_of_the_region(work, python):
    work.compile("pool.c", OPENMP, "-fopenmp", "-fno-optimize-sibling-calls")
    script = work.write("main.py", "import ctypes\nctypes.CDLL('./pool.so').delegated(60_000_000)")
    burning = work.record(python, script, env={"OMP_WAIT_POLICY": "active"}).stacks().under("delegated", "delegated")
    assert burning.share("delegated", ">GOMP_parallel", ">delegated", ">burn") > 0.95, burning


def test_with_two_callers_inside_workers_keep_their_own_root(work, python):
    work.compile("pool.c", OPENMP, "-fopenmp", "-fno-optimize-sibling-calls")
    script = """
        import ctypes, threading
        pool = ctypes.CDLL("./pool.so")
        other = threading.Thread(target=pool.even, args=(60_000_000,))
        other.start()
        pool.even(60_000_000)
        other.join()
    """
    burning = work.record(python, work.write("main.py", script)).stacks().under("burn")
    rooted = burning.where(lambda stack: not any(frame.file.endswith(".py") for frame in stack))
    assert 0.2 < rooted.share_of(burning) < 0.65


def test_fortran_openmp_workers_stand_under_their_caller(work, python):
    source = """
        subroutine relax(x) bind(c)
          double precision :: x(2)
          integer :: i, j
          !$omp parallel do private(j) num_threads(2)
          do i = 1, 2
            do j = 1, 60000000; x(i) = 7 / (x(i) + 1); end do  ! @body
          end do
          x(1) = x(1) + x(2)
        end subroutine
    """
    work.compile("relax.f90", source, "-fopenmp")
    script = "import ctypes\nctypes.CDLL('./relax.so').relax((ctypes.c_double * 2)())  # @call"
    assert (
        work.record(python, work.write("main.py", script)).stacks().under("*@body").share("<module>@call", "relax")
        > 0.95
    )


def test_openblas_workers_stand_under_the_numpy_line(work, python):
    script = """
        import os, time, numpy as np
        a = np.ones((700, 700))
        print(len(os.listdir("/proc/self/task")))
        while time.process_time() < 1.5:
            a @ a  # @product
    """
    recording = work.record(python, work.write("main.py", script), env={"OPENBLAS_NUM_THREADS": "2"})
    if recording.stdout == "1\n":
        pytest.skip("needs two CPUs")
    kernels = recording.stacks().where(lambda stack: "gemm_kernel" in stack[-1].name)
    assert kernels.share("<module>@product", "*@=_multiarray_umath") > 0.95
    assert kernels.whole().share_of(kernels) > 0.99
