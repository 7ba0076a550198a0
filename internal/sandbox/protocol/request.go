package protocol

import (
	"strings"
	"syscall"

	"github.com/cordon/cordon/internal/wire"
	"github.com/cordon/cordon/seccomp"
)

// Verb is what a Request asks for.
type Verb uint8

// The requests.
const (
	// Run starts Command. It comes with three streams, its Descriptors, the cgroups, and in a session last the connection.
	Run Verb = iota
	// Terminal asks for the two ends of a new terminal.
	Terminal
	// Open opens the file or folder Name for reading, if it lies in one of Roots.
	Open
	// Create likewise opens a file for writing, and makes it and its parents if need be.
	Create
	// SignalCommand signals the command's process.
	SignalCommand
	// SignalGroup signals the command's process group.
	SignalGroup
	// SignalAll signals all that the command has started.
	SignalAll
	// CopyUp makes the folder Name renamable. It comes with that folder's parent, and a descriptor to close when done.
	CopyUp
	// Bind binds a socket to the path Name, with Command's Umask. It comes with the socket,
	// the folder at which a relative path starts, and a connection for the answer.
	Bind
	// Publish asks for a netns.Publisher socket, if the sandbox began with none.
	Publish
	// Mkdir makes the folder Name with Mode, and Symlink the link Name to Target. Both make missing parents.
	Mkdir
	Symlink
	// Rename moves Name to Target, in the same folder. Remove removes the file Name.
	Rename
	Remove
)

// Request is a message from the supervisor.
type Request struct {
	Verb    Verb
	Signal  syscall.Signal
	Name    string
	Roots   []string
	Target  string
	Mode    uint32
	Command Command
}

// Fields implements wire.Message.
func (r *Request) Fields(c *wire.Codec) {
	wire.Number(c, &r.Verb)
	wire.Number(c, &r.Signal)
	wire.String(c, &r.Name)
	wire.List(c, &r.Roots, wire.String)
	wire.String(c, &r.Target)
	wire.Number(c, &r.Mode)
	r.Command.Fields(c)
}

// Command is what to execute.
type Command struct {
	Args, Env []string
	Dir       string
	// Descriptors are the numbers, in rising order, of those that the command gets besides its three streams.
	Descriptors []int
	// Terminals has bit N set if stream N is the private terminal.
	Terminals uint8
	Umask     int
	// Ignored has bit N-1 set if the caller ignores signal N.
	Ignored uint64
	// Processes is the RLIMIT_NPROC to set, or zero.
	Processes uint64
	// Watching, if set, is a filter with notifications. It takes the place of a Spec.Filter that init has not loaded.
	Watching seccomp.Program
	// MustWatch fails the command if the kernel gives no listener. WatchesExec says that its exec notifies.
	MustWatch, WatchesExec bool
	// Measured keeps most of init's memory out of the command's peak, which takes a slower fork.
	Measured bool
	// Filters are loaded besides. They may forbid what init needs.
	Filters []seccomp.Program
	// MayLeave lets, in a session, what the command has started run on after it.
	MayLeave bool
}

// Fields implements wire.Message.
func (m *Command) Fields(c *wire.Codec) {
	wire.List(c, &m.Args, wire.String)
	wire.List(c, &m.Env, wire.String)
	wire.String(c, &m.Dir)
	wire.List(c, &m.Descriptors, wire.Number)
	wire.Number(c, &m.Terminals)
	wire.Number(c, &m.Umask)
	wire.Number(c, &m.Ignored)
	wire.Number(c, &m.Processes)
	wire.Bytes(c, &m.Watching)
	wire.Bool(c, &m.MustWatch)
	wire.Bool(c, &m.WatchesExec)
	wire.Bool(c, &m.Measured)
	wire.List(c, &m.Filters, wire.Bytes)
	wire.Bool(c, &m.MayLeave)
}

// defaultPath is what execvp searches when PATH is unset.
const defaultPath = "/usr/local/bin:/usr/bin:/bin"

// Candidates lists the files that a command name can mean, in order.
func Candidates(name string, env []string) []string {
	if strings.Contains(name, "/") {
		return []string{name}
	}
	dirs := defaultPath
	for _, variable := range env {
		if value, ok := strings.CutPrefix(variable, "PATH="); ok {
			dirs = value
		}
	}
	var paths []string
	for dir := range strings.SplitSeq(dirs, ":") {
		if dir == "" {
			dir = "."
		}
		paths = append(paths, dir+"/"+name)
	}
	return paths
}
