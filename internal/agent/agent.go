// Package agent turns an agent's name into a command line and the flags for its sandbox: it finds the program, and
// chooses the key. It runs on the host, and trusts the caller's variables. It reads no key's value, and keeps no token.
package agent

import (
	"cmp"
	"os/exec"
	"slices"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/options"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/store/agents"
	"github.com/cordon/cordon/profiles"
)

// Agent is one agent, for one caller in one project.
type Agent struct {
	*profiles.Agent
	Profile *profiles.Profile
	Host    plan.Host
	// Stored is its state in the project.
	Stored agents.State

	flags []profiles.Flag
}

// Load reads the agent's profile, beneath the one that the options ask for. env, unless nil, stands for the caller's.
func Load(o options.Options, name string, env []string) (*Agent, error) {
	o.Flags = append([]profiles.Flag{{Name: profiles.AgentFlag, Value: name}}, o.Flags...)
	host, request, err := o.Locate()
	if err != nil {
		return nil, err
	}
	profile, err := options.LoadProfile(request)
	if err != nil {
		return nil, err
	}
	if env != nil {
		host.Env = env
	}
	stored := agents.State{Project: cmp.Or(request.Project, request.Workspace), Agent: name}
	return &Agent{Agent: profile.Agent, Profile: profile, Host: host, Stored: stored, flags: o.Flags}, nil
}

// Find returns the path of the program, or an error that says how to install it.
func (a *Agent) Find() (string, error) {
	if a.Profile.Image != "" {
		return a.Program, nil // only the sandbox can tell
	}
	found, err := exec.LookPath(a.Program)
	if err != nil {
		fix := cmp.Or(a.Install, "install it, or correct agent.program in the profile "+profiles.AgentPrefix+a.Name)
		return "", fault.WithKind(fault.New(a.Name+" is not installed: there is no program "+a.Program+" in PATH", fix), fault.NotFound)
	}
	return found, nil
}

// Command returns the command line for the user's arguments, and the flags of its sandbox.
// keyless starts the agent with no key and no login, whether there is one or not.
func (a *Agent) Command(args []string, keyless bool) (line []string, flags []profiles.Flag, err error) {
	if _, err := a.Find(); err != nil {
		return nil, nil, err
	}
	if err := a.checkOwnSandbox(args); err != nil {
		return nil, nil, err
	}
	var credential Credential
	if !keyless && !onlyAsksAboutItself(args) {
		if credential, err = a.Credential(); err != nil {
			return nil, nil, err
		}
	}
	// Of two flags for one variable, the user's wins.
	return slices.Concat([]string{a.Program}, a.Args, credential.Args, args), slices.Concat(credential.Flags, a.flags), nil
}

func onlyAsksAboutItself(args []string) bool {
	return len(args) == 1 && slices.Contains([]string{"--version", "--help", "-h"}, args[0])
}
