// Package session keeps a sandbox between commands. Its server is the session's supervisor, a process of its own;
// its client is used by every process that enters the session or asks about it. Both run on the host.
// They trust the state folder, and no process that has merely reached a socket.
//
// The client has a command's streams, terminal, signals and approval. The server has the timeouts, the logs, the broker
// and the proxy. A command takes these steps:
//
//   - The client connects, or takes the session's lock and starts the server (client.go, socket.go).
//   - The server takes over before main, as cordon-session, and launches a sandbox as for a single run (server.go).
//   - The server's hello gives its policy, and the client refuses a command that asks for another (client_run.go).
//     Meanwhile the server looks whether the host has changed.
//   - The server makes sure that a sandbox runs. If it is idle and the host may have changed, the server plans again
//     (server_sandbox.go, server_replan.go).
//   - It sends init the command, with a socket for its signals and events. Init clones a subreaper, which shares its
//     memory and runs no Go. That adopts the command's orphans, so its descendants are exactly what the command has started.
//   - When nothing runs, a staged session takes its sandbox down, and keeps its temporary folders for the next
//     (supervisor/persistent.go).
//
// A session's init is under no filter, since each command may bring one that watches. No command can reach it.
package session
