package main

// #include <signal.h>
import "C"

//export Collect
func Collect() { collectBesideLoop() }

// It first saves and restores its mask through libc, as Go does whenever a thread happens to start another.
//
//export CollectAfterMasking
func CollectAfterMasking() {
	var all, old C.sigset_t
	C.sigfillset(&all)
	C.pthread_sigmask(C.SIG_SETMASK, &all, &old)
	C.pthread_sigmask(C.SIG_SETMASK, &old, nil)
	collectBesideLoop()
}

//export CountSignals
func CountSignals() C.int { return C.int(countSignals()) }
