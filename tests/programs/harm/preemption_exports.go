package main

import "C"

//export Collect
func Collect() { collectBesideLoop() }

//export CountSignals
func CountSignals() C.int { return C.int(countSignals()) }
