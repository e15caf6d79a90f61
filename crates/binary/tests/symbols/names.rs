use coresample_binary::symbols::Name;

use crate::workshop::{Workshop, assert_has_names, assert_has_stack, function_names, lacks};

#[test]
fn cpp_names_are_as_written_with_and_without_dwarf() {
    if lacks(&["g++"]) {
        return;
    }
    let workshop = Workshop::after("g++ -O2 -g -fopenmp -shared -fPIC physics.cpp -o p.so; strip -g p.so -o plain.so");
    let both = [
        "physics::integrate<20011>",
        "physics::Grid::relax",
        "physics::Vector::operator<",
        "physics::Vector::operator()",
        "physics::count<std::map<std::string, std::vector<double>>>",
        "physics::spread (OpenMP region)",
    ];
    assert_has_names(&workshop.open("p.so"), &both);
    assert_has_names(&workshop.open("plain.so"), &both);
    assert_has_names(&workshop.open("p.so"), &["physics::label", "physics::with_lambda::{lambda}"]);
    assert_has_names(&workshop.open("plain.so"), &["physics::v2::label", "physics::with_lambda::{lambda#1}"]);
}

#[test]
fn fortran_names_are_as_written_with_and_without_dwarf() {
    if lacks(&["gfortran"]) {
        return;
    }
    let workshop = Workshop::after("gfortran -g -fopenmp -shared -fPIC solver.f90 -o s.so; strip -g s.so -o plain.so");
    let symbols = workshop.open("s.so");
    assert_has_names(&symbols, &["solver::sweep::inner", "solver::relax", "solver::relax (OpenMP region)", "daxpy"]);
    assert_has_stack(&symbols, &[("solver::sweep", workshop.line("solver.f90", "sweep"))]);
    assert_has_names(&workshop.open("plain.so"), &["solver::sweep", "inner", "Relax", "daxpy"]);
}

#[test]
fn a_c_function_keeps_its_trailing_underscore() {
    let workshop = Workshop::after("echo 'int class_(void) { return 1; }' | gcc -xc -shared -fPIC - -o c.so");
    assert_has_names(&workshop.open("c.so"), &["class_"]);
}

#[test]
fn specialized_copies_have_the_name_of_the_original() {
    let workshop = Workshop::after("gcc -O3 -shared -fPIC kernel.c -o k.so");
    let symbols = workshop.open("k.so");
    assert!(symbols.symbols().any(|symbol| symbol.raw_name.starts_with("scaled.")));
    assert_has_names(&symbols, &["scaled"]);
    assert!(function_names(&symbols).iter().all(|name| !name.contains('.')));
}

#[test]
fn symbols_of_other_compilers_are_read() {
    let cases = [
        ("solver_mp_sweep_", "solver::sweep"),
        ("solver_mp_sweep_IP_inner_", "solver::sweep::inner"),
        ("_QMsolverPsweep", "solver::sweep"),
        ("_QMsolverFsweepPinner", "solver::sweep::inner"),
        ("_QPdaxpy", "daxpy"),
        ("__solver.fast_MOD_sweep", "solver::fast::sweep"),
        ("__solver_MOD_sweep._omp_fn.2.cold", "solver::sweep (OpenMP region)"),
        ("sweep.omp_outlined.3", "sweep (OpenMP region)"),
        ("list_sort.lto_priv.0.part.1.llvm.8812", "list_sort"),
        ("_ZNSt3__16vectorIiNS_9allocatorIiEEE9push_backERKi", "std::vector<int>::push_back"),
        ("_ZNSt3mapIiiSt7greaterIiESaISt4pairIKiiEEE5clearEv", "std::map<int, int, std::greater<int>>::clear"),
        ("_ZlsIiEvRSoT_", "operator<< <int>"),
        ("_Z5applyIPFidEEvT_", "apply<int (*)(double)>"),
        ("_ZN4core3ptr13drop_in_place17h0123456789abcdefE.llvm.42", "core::ptr::drop_in_place"),
        ("_ZN2ns3fitIdEENSt9enable_ifIXsrSt17is_floating_pointIT_E5valueEiE4typeERKS3_", "ns::fit<double>"),
        ("_Z4callIiJEEvv", "call<int>"),
        ("_ZZ5solvedENK3$_0clEd", "solve::{lambda}"),
        ("_Znot_mangled", "_Znot_mangled"),
        ("_Quit", "_Quit"),
        (".", "."),
    ];
    for (symbol, name) in cases {
        assert_eq!(Name::of_symbol(symbol).short, name);
    }
}

#[test]
fn a_huge_template_name_loses_its_inner_arguments_only() {
    let nested = "10ExpressionI".repeat(40) + "i" + &"E".repeat(40);
    let name = Name::of_symbol(&format!("_Z8evaluateI{nested}Evv"));
    assert_eq!(name.short, "evaluate<Expression<Expression<Expression<...>>>>");
    assert!(name.full.unwrap().contains("Expression<int>"));
}
