// Package logins lends a sandbox the login that the user's agent keeps in a file on the host. It makes the file with
// stand-ins that the agent finds inside, decides when to refresh the tokens, and writes the new ones back.
// It runs on the host, in the supervisor and in cordon-proxy. It trusts the profile, and quotes neither the file nor
// the token server in an error.
//
//	cordon-proxy ──"token?"──▶ supervisor ──▶ the host's file ◀── cordon-proxy refresh ──▶ token server
//
// The steps are:
//
//   - The plan finds the file, and has the login's hosts intercepted (plan/agent_logins.go).
//   - The supervisor writes stand-ins into the agent's state (supervisor/logins.go, standin.go).
//   - cordon-proxy asks for the access token for each listed request. It never has the refresh token
//     (network/intercept/login.go).
//   - The supervisor reads the file, and decides whether a refresh is due (keeper.go).
//   - A second cordon-proxy takes the locks, gets a socket from the proxy, and replaces the file (refresh.go,
//     network/proxy/logins.go, cmd/cordon-proxy/refresh.go). It has no seccomp filter and no parent-death signal.
//     Of the sandbox's bytes it gets only a client secret.
package logins
