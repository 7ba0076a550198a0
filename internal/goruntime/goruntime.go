// Package goruntime keeps the Go runtime's variables, which a caller sets for
// the command, from tuning cordon's own processes. It runs on the host, and trusts its environment.
package goruntime

import (
	"math"
	"os"
	"runtime/debug"
)

// ResetCollector undoes GOGC and GOMEMLIMIT, leaves them in the environment, and reports whether either is set.
// A small limit would keep the process collecting, and GOGC=off would let a long run grow without bound.
func ResetCollector() bool {
	// Each call stops the world, which an ordinary launch need not pay for.
	if os.Getenv("GOGC") == "" && os.Getenv("GOMEMLIMIT") == "" {
		return false
	}
	const defaultPercent = 100
	debug.SetMemoryLimit(math.MaxInt64)
	debug.SetGCPercent(defaultPercent)
	return true
}
