// Package broker makes a command's changes to the writable roots, in which Landlock gives the command no right.
// A filter hands it each call that could change a file. It copies the arguments once, resolves the path as the
// command sees it, asks the plan, and makes the call itself, on the sandbox's own mounts and with no capability.
//
// It runs on the host, in the supervisor, and trusts nothing of the command's: another thread can change a path, a link
// or a descriptor at any moment. So a call continues only if Landlock would refuse it in a root, whatever it then names.
//
// It is also the one listener for reports, and for the renames of a staged run, where it makes no call itself.
//
// It cannot be in init: to read a caller that is not dumpable takes a capability in the caller's user namespace.
// The supervisor owns that namespace, and init keeps none.
//
// # A write
//
//   - One worker thread receives the call. Another starts only if that one is held up (server.go).
//   - The arguments are copied, by a table of the calls in each ABI (table.go, decode.go).
//   - The path is resolved to a descriptor of its folder, on the sandbox's mounts (resolve.go, proc.go).
//   - That mount is locked, the folder's path is read from the kernel, and the plan says whose area it is.
//     Outside the brokered areas the call continues (locate.go).
//   - Gates may refuse the change, allow it at a protected name, or make it their own way. Recorders see it before
//     and after (call.go, package writes).
//   - The broker makes the call, and answers (open.go, answer.go). Only a socket is bound by init (bind.go).
//
// # With no mounts
//
// Under the landlock engine no mount backs the broker up, so it does more:
//
//   - It refuses what a mount would (unmounted.go). A filter refuses the ioctls that change attributes
//     (plan/inplace_metadata.go).
//   - Below Landlock ABI 6 it checks the target of each signal (signals.go).
//   - If the plan needs that, it gets the opens for reading. It opens what Landlock would wrongly refuse, and the copies
//     that stand for some files. If a root is granted whole it makes every open, since another thread could redirect
//     one that continues (read*.go, plan.Reads).
//   - It records what the command makes in /tmp, /var/tmp and /dev/shm, by inode and birth time, in a journal in the
//     run's folder (shared.go, package tmpfiles).
//   - It gets the socket calls (package sockets).
//
// # Where it differs from the kernel
//
// docs/writes.md has the differences that matter to users. These are the rest:
//
//   - A folder that is renamed to .github, .config or the like arrives entry by entry.
//   - F_GETFL may lack O_NOFOLLOW, and always has O_LARGEFILE.
//   - A socket that is bound through a link may report its real path.
//   - Beyond maxWaiting, an open that would wait for a FIFO's reader fails with ENFILE.
//   - If maxWorkers calls hang on dead mounts, all calls wait.
package broker
