package nsjail

import (
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/profiles"
)

// There is one function here for each flag of cordon run that changes the profile. Values are checked when the profile is loaded.

func flag(name, value string) profiles.Flag { return profiles.Flag{Name: name, Value: value} }

// Read lets the command read a path, and not change it.
func Read(path string) profiles.Flag { return flag("read", path) }

// Write lets the command change a path.
func Write(path string) profiles.Flag { return flag("write", path) }

// Hide hides a path, which may be a glob.
func Hide(pattern string) profiles.Flag { return flag("hide", pattern) }

// Protect keeps a path, which may be a glob, from being changed, removed or renamed.
func Protect(pattern string) profiles.Flag { return flag("protect", pattern) }

// Expose uncovers the credential at a path.
func Expose(path string) profiles.Flag { return flag("expose", path) }

// Socket lets the command connect to a socket of the host's.
func Socket(path string) profiles.Flag { return flag("socket", path) }

// Device lets the command use a device, or "gpu".
func Device(path string) profiles.Flag { return flag("device", path) }

// Mount shows a host path at an absolute target.
func Mount(source, target string, writable bool) profiles.Flag {
	if writable {
		return flag("mount", source+":"+target+":rw")
	}
	return flag("mount", source+":"+target+":ro")
}

// Git says what git may change.
func Git(mode profiles.GitMode) profiles.Flag { return flag("git", string(mode)) }

// GitSign has commits and tags signed with the user's key, which stays outside. It selects Git(profiles.GitCommit).
func GitSign() profiles.Flag { return flag("git-sign", "true") }

// Writes says how the writable folders are guarded.
func Writes(mode profiles.Writes) profiles.Flag { return flag("writes", string(mode)) }

// Net chooses the network mode.
func Net(mode profiles.NetworkMode) profiles.Flag { return flag("net", string(mode)) }

// NetRoute says how connections reach the proxy.
func NetRoute(route profiles.Route) profiles.Flag { return flag("net-route", string(route)) }

// AllowHost lets the command reach HOST[:PORT], a *.domain, a range or an @group.
func AllowHost(rule string) profiles.Flag { return flag("allow-host", rule) }

// AllowRequest lets the command send the requests that a rule such as "GET api.example.com/v1/*" allows.
// That host then gets no others, however else it is allowed.
func AllowRequest(rule string) profiles.Flag { return flag("allow-request", rule) }

// DenyHost refuses a host, whatever else allows it.
func DenyHost(rule string) profiles.Flag { return flag("deny-host", rule) }

// SSH lets the command reach [USER@]HOST[:PORT], and log in there with the keys in the caller's SSH agent.
func SSH(host string) profiles.Flag { return flag("ssh", host) }

// HostPort lets the command reach a port of the host's loopback, as localhost.
func HostPort(port int) profiles.Flag { return flag("host-port", strconv.Itoa(port)) }

// Publish offers the server on a port inside on the host's loopback.
func Publish(port int) profiles.Flag { return flag("publish", strconv.Itoa(port)) }

// PublishAt is Publish at another port of the host's. For 0 cordon chooses a free one; see Cmd.Ports.
func PublishAt(host, inside int) profiles.Flag {
	return flag("publish", strconv.Itoa(host)+":"+strconv.Itoa(inside))
}

// KeepEnv keeps a variable that would be dropped.
func KeepEnv(name string) profiles.Flag { return flag("env", name) }

// SetEnv sets a variable.
func SetEnv(name, value string) profiles.Flag { return flag("env", name+"="+value) }

// UseSecret gives the command a stored Secret as a variable, and scrubs it from the output.
// With hosts, the command gets a stand-in, and the proxy puts the value into requests to them. The value may then
// also be the variable of that name, in Cmd.Env or in this process.
func UseSecret(name string, hosts ...string) profiles.Flag {
	if len(hosts) > 0 {
		name += "@" + strings.Join(hosts, ",")
	}
	return flag("secret", name)
}

// Seccomp chooses the system call filter: "default", "nested", "none", or a Docker or OCI file.
func Seccomp(filter string) profiles.Flag { return flag("seccomp", filter) }

// Log appends each decision to a file, as a line of JSON.
func Log(file string) profiles.Flag { return flag("log", file) }

// Timeout ends the command after a time, with ErrTimedOut.
func Timeout(limit time.Duration) profiles.Flag { return flag("timeout", limit.String()) }

// Idle stops a session after a time with no command.
func Idle(limit time.Duration) profiles.Flag { return flag("idle", limit.String()) }

// Memory limits the sandbox's memory.
func Memory(bytes int64) profiles.Flag { return flag("memory", strconv.FormatInt(bytes, 10)+"B") }

// TmpSize limits the sandbox's private temporary space.
func TmpSize(bytes int64) profiles.Flag { return flag("tmp-size", strconv.FormatInt(bytes, 10)+"B") }

// CPUs limits the sandbox to the time of that many CPUs, such as 0.5.
func CPUs(count float64) profiles.Flag { return flag("cpus", strconv.FormatFloat(count, 'f', -1, 64)) }

// Processes limits the number of processes and threads.
func Processes(count int) profiles.Flag { return flag("processes", strconv.Itoa(count)) }

// Approval says when the person is asked.
func Approval(policy profiles.Approval) profiles.Flag { return flag("approval", string(policy)) }

// Engine chooses the engine, or an OCI runtime by its name.
func Engine(engine profiles.Engine) profiles.Flag { return flag("engine", string(engine)) }

// InHome has the command work in a sealed Home.
func InHome(name string) profiles.Flag { return flag("home", name) }

// Image makes an image the root, in place of the host's system.
func Image(name string) profiles.Flag { return flag("image", name) }

// Waive lets the command run although this host cannot keep a promise.
func Waive(promise profiles.Promise) profiles.Flag { return flag("waive", string(promise)) }
