package nsjail

import (
	"github.com/cordon/cordon/internal/approval"
	"github.com/cordon/cordon/internal/options"
)

// Verdict says whether a command may do something, and why.
type Verdict struct {
	Allowed bool
	// Target is the path that the question leads to in the sandbox, or HOST:PORT.
	Target string
	// Rule is the deciding rule, and where it was written.
	Rule string
	// Fix is the flag that would allow it, if there is one.
	Fix string
}

// RunVerdict is the Verdict on a command.
type RunVerdict struct {
	Verdict
	// NeedsApproval says that the person would be asked.
	NeedsApproval bool
}

// EnvVerdict is the Verdict on a variable, whose name is the Target. It never holds the value.
type EnvVerdict struct {
	Verdict
	// State is "kept" or "set", which are Allowed, or else "dropped" or "unset".
	State string
}

// CheckRead says whether a command may read a file or list a folder.
func (o Options) CheckRead(path string) (Verdict, error) {
	verdict, err := approval.CheckPath(options.Options(o), path, false)
	return Verdict(verdict), err
}

// CheckWrite says whether a command may change a file, or create it.
func (o Options) CheckWrite(path string) (Verdict, error) {
	verdict, err := approval.CheckPath(options.Options(o), path, true)
	return Verdict(verdict), err
}

// CheckConnect says whether a command may connect to HOST[:PORT], or to a
// URL's host; the port is 443 if left out. It resolves no name, so a name
// that it allows is still refused if it leads to a private address.
// For a host that gets only some requests, Rule lists them.
func (o Options) CheckConnect(target string) (Verdict, error) {
	verdict, err := approval.CheckConnect(options.Options(o), target)
	return Verdict(verdict), err
}

// CheckRequest says whether a command may send an HTTP request, such as "POST api.example.com/v1/items" or a URL, which
// means a GET. It takes the request to have no body and no special header, and resolves no name.
func (o Options) CheckRequest(request string) (Verdict, error) {
	verdict, err := approval.CheckRequest(options.Options(o), request)
	return Verdict(verdict), err
}

// CheckEnv says whether a command gets a variable: from the caller, or from the profile or cordon.
func (o Options) CheckEnv(name string) (EnvVerdict, error) {
	verdict, state, err := approval.CheckVariable(options.Options(o), name)
	return EnvVerdict{Verdict(verdict), state}, err
}

// CheckRun says whether the command policy lets a program start with these arguments.
// One that needs the person's approval is not Allowed, and has NeedsApproval set.
func (o Options) CheckRun(args ...string) (RunVerdict, error) {
	verdict, needsApproval, err := approval.CheckRun(options.Options(o), args)
	return RunVerdict{Verdict(verdict), needsApproval}, err
}
