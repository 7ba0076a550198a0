package secrets

import (
	"fmt"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/store/state"
)

// Scope is the commands that may have a secret. The zero Scope is all of the user's.
type Scope struct {
	Home string `json:"home,omitempty"`
	// Workspace is absolute and holds no link.
	Workspace string `json:"workspace,omitempty"`
	// Project is only for a search, which goes from Workspace up to it.
	Project string `json:"-"`
}

// ID is one secret. Its Scope has at most one field set.
type ID struct {
	Name string `json:"name"`
	Scope
}

const (
	// separator parts the scope from the name in a file's name.
	separator    = "@"
	alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
)

// Check says what is wrong with id. It does not repeat the name, which may be a value typed in the wrong place.
func (id ID) Check() error {
	switch {
	case id.Name == "" || len(id.Name) > 128 || strings.Trim(id.Name, alphanumeric+"_") != "" || id.Name[0] <= '9':
		return fault.New("a secret's name is its variable's: at most 128 letters, digits and _, with no digit first",
			"use a name such as API_KEY")
	case id.Home != "" && id.Workspace != "":
		return fault.New("a secret belongs to a home or to a workspace, not to both", "leave one out")
	case id.Home != "" && (len(id.Home) > 64 || strings.Trim(id.Home, alphanumeric+"._-") != "" ||
		!strings.Contains(alphanumeric, id.Home[:1])):
		return fault.New(fmt.Sprintf("%q is not a home's name", id.Home),
			"use letters, digits, '.', '_' and '-', with a letter or a digit first")
	}
	return nil
}

func (s Scope) String() string {
	switch {
	case s.Home != "" && s.Workspace != "":
		return "the home " + s.Home + ", for the workspace " + s.Workspace
	case s.Home != "":
		return "the home " + s.Home
	case s.Workspace != "":
		return "the workspace " + s.Workspace
	}
	return "the user"
}

func (s Scope) prefix() string {
	switch {
	case s.Home != "":
		return "home-" + s.Home + separator
	case s.Workspace != "":
		return "workspace-" + state.Key(s.Workspace) + separator
	}
	return "user" + separator
}

func (id ID) file() string { return id.prefix() + id.Name }

// command spells a subcommand of cordon secret for id.
func (id ID) command(verb string) string {
	switch {
	case id.Home != "":
		verb += " --home " + id.Home
	case id.Workspace != "":
		verb += " --workspace " + fault.ShellWord(id.Workspace)
	}
	return "cordon secret " + verb + " " + id.Name
}

func (id ID) damaged() error {
	return fault.New(fmt.Sprintf("the secret %s for %s is damaged", id.Name, id.Scope), id.command("set"))
}
