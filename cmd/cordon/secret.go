package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

// secretFlags are those of cordon secret's subcommands.
type secretFlags struct {
	secret      nsjail.Secret
	exact, json bool
}

func (inv *invocation) secretCommand() cli.Command {
	var s secretFlags
	return cli.Command{Name: "secret", Summary: "store, list and remove secrets", Arguments: "SUBCOMMAND", Subcommands: []cli.Command{
		{
			Name: "set", Summary: "store a secret, from a prompt or stdin", Arguments: "NAME", Least: 1, Most: math.MaxInt, Action: s.set,
			Flags: func(flags *flag.FlagSet) {
				s.scope(flags)
				flags.BoolVar(&s.exact, "exact", false, "keep the spaces around the value, and its line ends as they are")
			},
		},
		{
			Name: "list", Summary: "list the secrets, without their values", Action: s.list,
			Flags: func(flags *flag.FlagSet) { flags.BoolVar(&s.json, "json", false, "print JSON") },
		},
		{Name: "remove", FlagsAnywhere: true, Summary: "forget a secret", Arguments: "NAME", Least: 1, Most: 1, Flags: s.scope, Action: s.remove},
	}}
}

func (s *secretFlags) scope(flags *flag.FlagSet) {
	// An empty value is usually an unset variable, and must not quietly widen the scope.
	set := func(into *string) func(string) error {
		return func(value string) error {
			*into = value
			if value == "" {
				return errors.New("it is empty")
			}
			return nil
		}
	}
	flags.Func("home", "the secret is for the sealed home `NAME` alone", set(&s.secret.Home))
	flags.Func("workspace", "the secret is for the workspace `DIR` alone", set(&s.secret.Workspace))
	flags.Func("w", "the same as --workspace``", set(&s.secret.Workspace))
}

func (s *secretFlags) set(args []string) error {
	switch {
	case len(args) > 1 && strings.HasPrefix(args[1], "-"):
		return fault.New("nothing may follow the secret's name", "put the flags before it: cordon secret set [flags] NAME")
	case len(args) > 1 || strings.Contains(args[0], "="):
		return fault.New("a secret is never taken from an argument, which other users and the shell's history can see",
			"give the name alone, and type the value at the prompt or pipe it in")
	}
	s.secret.Name = args[0]
	return s.secret.Set(func() (string, error) {
		value, err := readSecret("Value of " + s.secret.Name + " (not shown): ")
		if !s.exact {
			value = strings.TrimSpace(strings.ReplaceAll(strings.TrimPrefix(value, "\ufeff"), "\r\n", "\n"))
		}
		return value, err
	})
}

func (s *secretFlags) remove(args []string) error {
	s.secret.Name = args[0]
	return s.secret.Remove()
}

func (s *secretFlags) list([]string) error {
	secrets, damage := nsjail.Secrets()
	type entry struct {
		Name      string    `json:"name"`
		Scope     string    `json:"scope"`
		Home      string    `json:"home,omitempty"`
		Workspace string    `json:"workspace,omitempty"`
		Updated   time.Time `json:"updated"`
		Key       string    `json:"key"`
	}
	var entries []entry
	var lines []string
	for _, secret := range secrets {
		e := entry{secret.Name, "user", secret.Home, secret.Workspace, secret.Updated, "file"}
		if e.Home != "" {
			e.Scope = "home"
		} else if e.Workspace != "" {
			e.Scope = "workspace"
		}
		if secret.KeyInKeyring {
			e.Key = "keyring"
		}
		entries = append(entries, e)
		lines = append(lines, strings.TrimSpace(fmt.Sprintf("%-24s %s  key in %s  %s %s",
			e.Name, e.Updated.Local().Format(time.DateTime), e.Key, e.Scope, cmp.Or(e.Home, e.Workspace))))
	}
	if !s.json {
		return errors.Join(cli.PrintLines(lines...), damage)
	}
	return errors.Join(cli.PrintList("secrets", entries), damage)
}
