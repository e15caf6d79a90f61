//! Symbols and lines of libraries that real compilers build while the tests run.

mod damage;
mod debug_files;
mod lines;
mod names;
mod table;
mod workshop;
