package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"time"

	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

// secretFlags are those of cordon secret's subcommands.
type secretFlags struct {
	secret      nsjail.Secret
	exact, json bool
}

func (inv *invocation) secretCommand() *urfave.Command {
	var s secretFlags
	exact := cli.Switch("exact", "keep the spaces around the value, and its line ends as they are", &s.exact)
	host := cli.Value("host", "bind it for good to `HOST[:PORT]`: commands get a stand-in; may be repeated", func(host string) error {
		s.secret.Hosts = append(s.secret.Hosts, host)
		return nil
	})
	unbind := cli.Switch("no-host", "do not keep the hosts that it was bound to: commands get the new value", &s.secret.Unbind)
	return &urfave.Command{
		Name:        "secret",
		Usage:       "store, list and remove secrets",
		Description: "cordon secret set API_KEY --host api.example.com <key.txt\ncordon --secret API_KEY -- ./deploy.sh",
		Subcommands: []*urfave.Command{{
			Name:         "set",
			Usage:        "store a secret, from a prompt or stdin",
			Description:  "cordon secret set API_KEY --host api.example.com\ncordon secret set API_KEY -w . <key.txt",
			ArgsUsage:    "NAME",
			Flags:        append(s.scopeFlags(), cli.Flags(host, unbind, exact)...),
			Action:       cli.Args(1, cli.Many, s.set),
			OnUsageError: secretUsageError,
		}, {
			Name:        "list",
			Usage:       "list the secrets, without their values",
			Description: "cordon secret list --json",
			Flags:       cli.Flags(cli.JSON(&s.json)),
			Action:      cli.Args(0, 0, s.list),
		}, {
			Name:        "remove",
			Usage:       "forget a secret",
			Description: "cordon secret remove API_KEY --home work",
			ArgsUsage:   "NAME",
			Flags:       s.scopeFlags(),
			Action:      cli.Args(1, 1, s.remove),
		}},
	}
}

// secretUsageError does not print a word that is like no flag: it may be a secret that starts with a dash.
func secretUsageError(ctx *urfave.Context, err error, isSubcommand bool) error {
	unknown := cli.UnknownFlag(err)
	if unknown != "" && cli.NearestFlag(ctx.Command, unknown) == "" || strings.HasPrefix(err.Error(), "bad flag syntax") {
		return fault.New("unknown flag, which is not shown since it may be the secret",
			"see cordon secret set --help; type the value at the prompt or pipe it in")
	}
	return cli.UsageError(ctx, err, isSubcommand)
}

func (s *secretFlags) scopeFlags() []urfave.Flag {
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
	return cli.Flags(
		cli.Value("home", "the secret is for the sealed home `NAME` alone", set(&s.secret.Home)),
		cli.Value("workspace", "the secret is for the workspace `DIR` alone", set(&s.secret.Workspace)).Alias("w"))
}

func (s *secretFlags) set(args []string) error {
	if len(args) > 1 || strings.Contains(args[0], "=") {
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
	secrets, listErr := nsjail.Secrets()
	type entry struct {
		Name      string    `json:"name"`
		Scope     string    `json:"scope"`
		Home      string    `json:"home,omitempty"`
		Workspace string    `json:"workspace,omitempty"`
		Updated   time.Time `json:"updated"`
		Key       string    `json:"key"`
		Hosts     []string  `json:"hosts,omitempty"`
	}
	var entries []entry
	var lines []string
	for _, secret := range secrets {
		e := entry{secret.Name, "user", secret.Home, secret.Workspace, secret.Updated, "file", secret.Hosts}
		if e.Home != "" {
			e.Scope = "home"
		} else if e.Workspace != "" {
			e.Scope = "workspace"
		}
		if secret.KeyInKeyring {
			e.Key = "keyring"
		}
		entries = append(entries, e)
		line := strings.TrimSpace(fmt.Sprintf("%-24s %s  key in %s  %s %s",
			e.Name, e.Updated.Local().Format(time.DateTime), e.Key, e.Scope, cmp.Or(e.Home, e.Workspace)))
		if len(e.Hosts) > 0 {
			line += "  only to " + strings.Join(e.Hosts, ", ")
		}
		lines = append(lines, line)
	}
	if !s.json {
		return errors.Join(cli.PrintLines(lines...), listErr)
	}
	return errors.Join(cli.PrintList("secrets", entries), listErr)
}
