// Go stops a goroutine for its collector with SIGURG, and sends no second one until the first has been handled.
// This is a program by itself, and a library with preemption_exports.go.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"
)

// The loop calls nothing, so only the signal can stop it.
//
//go:noinline
func spin(stop *int32) {
	for atomic.LoadInt32(stop) == 0 {
	}
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// The calling thread spins, while another collects garbage for some CPU time.
func collectBesideLoop() {
	runtime.GOMAXPROCS(2)
	var stop int32
	go func() {
		for end := cpuTime() + 400*time.Millisecond; cpuTime() < end; {
			runtime.GC()
		}
		atomic.StoreInt32(&stop, 1)
	}()
	spin(&stop)
}

// With GODEBUG=asyncpreemptoff=1, nothing in a bare run sends one.
func countSignals() int {
	signals := make(chan os.Signal, 1000)
	signal.Notify(signals)
	for end := cpuTime() + 200*time.Millisecond; cpuTime() < end; {
	}
	return len(signals)
}

func main() {
	if os.Args[1] == "count" {
		fmt.Println(countSignals())
		return
	}
	collectBesideLoop()
	fmt.Println("collected")
}
