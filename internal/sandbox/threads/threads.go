// Package threads makes system calls in every thread of a Go process. Linux keeps capabilities, no_new_privs and the
// network namespace for each thread. It runs in the sandbox's processes, until they have given up privilege.
package threads

import "github.com/cordon/cordon/internal/sandbox/spawn"

// Run makes the calls in the calling thread, which must be locked, and those marked OnAllThreads in the others too.
func Run(calls ...spawn.Call) error { return spawn.RunWith(onAllThreads, calls) }
