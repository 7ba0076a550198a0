package nsjail

import (
	"cmp"

	"github.com/cordon/cordon/internal/agent"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/supervisor"
	"github.com/cordon/cordon/profiles"
)

// AgentOptions change what Cmd.UseAgent does by default.
type AgentOptions struct {
	// NoKey starts the agent with no key and no login.
	NoKey bool
	// NoUndo leaves a Direct command so.
	NoUndo bool
}

// UseAgent makes the command run the coding agent of that name, as cordon agent does, with Args as its arguments.
// Call it once, after the other fields are set. A Direct command becomes Undoable where there is a broker.
func (c *Cmd) UseAgent(name string, o AgentOptions) error {
	a, err := agent.Load(options.Options(c.Options), name, c.Env)
	if err != nil {
		return err
	}
	args, flags, err := a.Command(c.Args, o.NoKey)
	if err != nil {
		return err
	}
	c.Args, c.Flags = args, flags
	if c.Stage != Direct || o.NoUndo {
		return nil
	}
	// With no broker, the host would see nothing of the agent's work until it ends.
	if why := supervisor.WhyWatched(a.Profile, a.Host); why == "" {
		c.Stage = Undoable
	} else {
		fault.Tell(c.Warn, fault.New("cordon undo cannot take this run back, since there is no broker: "+why,
			"--undoable holds the changes back until the agent ends; --no-undo spares this message"))
	}
	return nil
}

// Agent describes a coding agent, for the caller and the project.
type Agent struct {
	Name string
	// Path is the program's. It is empty if that is not installed, and Install is then the command that would.
	Path, Install string
	// Tested is the version that the profile was tested with.
	Tested string
	// Credential is "key", "login" or empty. CredentialName is the key's name or the login's file,
	// CredentialFrom is "store", "env" or "command" for a key, and Hosts are those that get it.
	Credential, CredentialName, CredentialFrom string
	Hosts                                      []string
	// State is the folder on the host that has its history for the project, once it has run there.
	State string
	// Err is what would keep it from starting.
	Err error
}

// Agents lists the built-in agents and the user's.
func (o Options) Agents() (list []Agent, err error) {
	request, err := options.Options(o).Request()
	if err != nil {
		return nil, err
	}
	names, err := profiles.Agents(request)
	for _, name := range names {
		list = append(list, describeAgent(options.Options(o), name))
	}
	return list, err
}

func describeAgent(o options.Options, name string) Agent {
	a, err := agent.Load(o, name, nil)
	if err != nil {
		return Agent{Name: name, Err: err}
	}
	path, findErr := a.Find()
	c, err := a.Credential()
	return Agent{
		Name: name, Path: path, Install: a.Install, Tested: a.Version, State: a.Stored.Path(a.Host.StatePath),
		Credential: c.Kind, CredentialName: c.Name, CredentialFrom: c.From, Hosts: c.Hosts, Err: cmp.Or(findErr, err),
	}
}

// ForgetAgent removes the agent's history and saved settings for the project, and reports whether it had any.
// While the agent runs there, that fails with ErrBusy.
func (o Options) ForgetAgent(name string) (existed bool, err error) {
	a, err := agent.Load(options.Options(o), name, nil)
	if err != nil {
		return false, err
	}
	store, err := options.OpenState()
	if err != nil {
		return false, err
	}
	defer store.Close()
	return a.Stored.Remove(store)
}
