// Package service serves a unix socket inside a sandbox from a mode of cordon-proxy, which runs on the host.
// Start is the supervisor's end and Serve is cordon-proxy's. Each trusts the other, and no client of the socket.
//
//	supervisor                      cordon-proxy
//	the mode's config       ──▶
//	                        ◀──     status
//	ack + the listener      ──▶
//	                        ◀──     Decision (any number)
//	ack                     ──▶     once it is on record
//
// The supervisor makes the socket, and init binds it in the sandbox's own /dev. So it has no name on the host.
// Where there are no mounts, Start binds it in a folder that no other sandbox or user can enter.
//
// The services are --ssh and --git-sign:
//
//	ssh, git ──unix socket──▶ cordon-proxy ──▶ the user's agent or signer
//
// The plan names each one, and puts its socket and files in /dev/cordon (plan/services.go). With no mounts they lie in
// the run's own folder, and the broker makes the connection (plan/inplace_services.go). Each has its own cordon-proxy,
// which checks its config and may stop the launch. A decision is in the log and in the command's denials before the
// client has its answer (supervisor/services.go).
package service
