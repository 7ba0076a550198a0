// Package oci runs each command of a sandbox in an OCI runtime.
//
//	init ──▶ shim ──▶ runtime ──▶ guest ──▶ command
//
// Init has made the namespaces, the view and the network as for any sandbox. The
// shim stands in for the command: it makes a bundle whose root is that view,
// passes signals in, and ends as the command did. The guest is the container's
// pid 1. Both are the cordon binary, and trust the supervisor and the runtime.
//
// The runtime has a root file system of its own: the host's system, read-only, beside
// the view. So no file of the command's is ever loaded into it, and the bundle
// and its state are in memory that only its mount namespace holds.
//
// No argument of the runtime holds the command, its variables or a secret. No thread of cordon's keeps a capability
// once the runtime has started. The runtime's own count only in a user namespace below the sandbox's.
//
// A program called runc, crun, runsc or krun is treated as that engine. Any other is treated as runc is, and must take
//
//	--root DIR --log FILE run --detach --bundle DIR [--preserve-fds N] ID
//	--root DIR --log FILE kill ID SIGNAL
//
// kill runs with no capability, under the built-in seccomp filter. The runtime sees no home.
// The bundle for krun follows crun's manual and source, and has never been run.
// Under Debian 12's runsc, a write to a closed stream gets EPIPE without SIGPIPE.
//
// AddRuntimeRoot runs on the host, and the rest in the sandbox.
//
// A run has no broker, and takes these steps:
//
//   - The spec gets a root for the runtime among its mounts (plan/runtime.go, root.go).
//   - Before it drops its capabilities, init makes a user and a mount namespace for the runtime. It loads no Landlock,
//     which forbids mounts (pid1/runtime_root.go, pid1/shim.go).
//   - In each command's place, init starts a shim there, with the command in a memfd. The shim mounts its folders,
//     writes the bundle, starts the runtime, and gives up its privilege (shim.go, root.go, bundle.go).
//   - The guest reads the command from a file, forks it into a user namespace of its own, maps its ids, and gives up
//     its privilege (guest.go).
//   - The child drops its capabilities, loads Landlock, and goes on as in a plain run (package spawn).
//   - The shim passes signals in by the runtime's kill. The guest writes in a file how the command ended (exchange.go).
package oci
