//! Symbols and lines of libraries that real compilers build while the tests run.

mod agreement;
mod damage;
mod debug_files;
mod lines;
mod names;
mod reference;
mod table;
mod unwind_tables;
mod workshop;
