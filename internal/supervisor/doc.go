// Package supervisor carries a plan out. It starts init, holds what the sandbox needs on the host (the guard,
// the proxy, caches, cgroups), starts commands in it and cleans up. It runs on the host: in the calling
// process for a single run, and in a session's server otherwise. It trusts init, and nothing that a command wrote.
//
// A single run takes these steps:
//
//   - Init is forked into new user, mount, pid, ipc, uts and cgroup namespaces, by the command line even before main.
//     An engine with no namespaces forks another (packages forkinit and ahead).
//   - The clean-up of any killed run is finished before the profile is loaded (guard.go).
//   - The client applies the command policy, and opens secrets and streams.
//   - Launch makes the plan. It starts again if a path changes meanwhile, or if the host allows no namespaces or no
//     broker (config.go, sandbox.go).
//   - It takes what the plan names: a home, an image, the stage, the proxy, caches, the private home's mount points
//     and the guard (resources.go). Then it sends init the spec.
//   - Init reports ready, with the proxy's sockets, and gets the command (task.go). In an unobserved run the command
//     inherits the built-in filter from init.
//   - The supervisor gets the filter's listener, and serves the command's changes to files (broker.go).
//   - At the end it cleans up, and makes a turn of an undoable run's journal (recorder.go).
//
// The landlock engine has no pid namespace. There a watchdog is init's parent, and ends the tree
// (sandbox/pid1/watchdog.go). ps lists it as cordon-warden.
package supervisor
