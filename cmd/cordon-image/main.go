// Command cordon-image serves "cordon image": it fetches, unpacks and builds the
// roots that --image names. It runs on the host with the user's rights, and
// trusts no registry, archive or layer.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"os/signal"
	"syscall"

	"github.com/docker/go-units"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/store/images"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/nsjail"
)

// invocation is one use of the program.
type invocation struct {
	// ctx ends with the first signal.
	ctx             context.Context
	store           state.Dir
	bounds          bounds
	json, plainHTTP bool
	tag             string
	base, listFile  string
	// runFlags go to the sandbox of a build.
	runFlags []string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // a second signal does not wait for the clean-up
	inv := invocation{ctx: ctx, bounds: bounds{bytes: 32 * units.GiB, files: 2_000_000}}
	if err := inv.command().Execute("cordon image", os.Args[1:]); err != nil {
		if ctx.Err() != nil {
			err = fault.New("interrupted, and nothing was added", "run the command again")
		}
		cli.Report(err)
		os.Exit(nsjail.ExitFailed)
	}
}

func (inv *invocation) command() cli.Command {
	return cli.Command{Summary: "pull, import, build, list and remove images", Arguments: "SUBCOMMAND", Subcommands: []cli.Command{
		{
			Name: "pull", FlagsAnywhere: true, Summary: "fetch an image from a registry, with your Docker login", Arguments: "REFERENCE [NAME]", Least: 1, Most: 2,
			Flags: inv.pullFlags, Action: inv.withStore(inv.pullCommand),
		},
		{
			Name: "import", FlagsAnywhere: true, Summary: "add an OCI or Docker archive, or a tarball of a root", Arguments: "FILE|- [NAME]", Least: 1, Most: 2,
			Action: inv.withStore(inv.importCommand),
			Flags: func(flags *flag.FlagSet) {
				inv.bounds.flags(flags)
				flags.StringVar(&inv.tag, "tag", "", "the `TAG` of the image to take from an archive that holds several")
			},
		},
		{
			Name: "build", FlagsAnywhere: true, Summary: "install packages in a base, and keep the result", Arguments: "NAME [PACKAGE…]", Least: 1, Most: math.MaxInt,
			Flags: inv.buildFlags, Action: inv.withStore(inv.buildCommand),
		},
		{
			Name: "list", Summary: "list the images", Action: inv.withStore(inv.list),
			Flags: func(flags *flag.FlagSet) { flags.BoolVar(&inv.json, "json", false, "print JSON") },
		},
		{
			Name: "remove", Summary: "remove images; homes are kept", Arguments: "NAME…", Least: 1, Most: math.MaxInt,
			Action: inv.withStore(inv.remove),
		},
	}}
}

func (inv *invocation) withStore(act func([]string) error) func([]string) error {
	return func(args []string) error {
		// The current folder has no part in this, and may be gone.
		request, err := nsjail.Options{Workspace: "/"}.Request()
		if err != nil {
			return err
		}
		if inv.store, err = state.Open(request.StateDir); err != nil {
			return err
		}
		defer inv.store.Close()
		return act(args)
	}
}

func (inv *invocation) list([]string) error {
	list, err := images.List(inv.store)
	if inv.json {
		return errors.Join(cli.PrintList("images", list), err)
	}
	var lines []string
	for _, image := range list {
		lines = append(lines, fmt.Sprintf("%-24s %.19s %9s  %s", image.Name, image.Digest, units.BytesSize(float64(image.Size)), image.Source))
	}
	return errors.Join(cli.PrintLines(lines...), err)
}

func (inv *invocation) remove(names []string) error {
	var problems []error
	for _, name := range names {
		if err := images.CheckName(name); err != nil {
			return err
		}
	}
	for _, name := range names {
		problems = append(problems, images.Remove(inv.store, name))
	}
	return errors.Join(problems...)
}

// chooseName returns the name in the second argument, or the one that follows from the first.
func chooseName(args []string, derived string) (string, error) {
	if len(args) > 1 {
		return args[1], images.CheckName(args[1])
	}
	if images.CheckName(derived) != nil {
		return "", fault.New("no name for the image follows from "+args[0], "give a NAME after it")
	}
	return derived, nil
}

// add has fill make a root and complete the record. Only if all of that works does the image exist.
func (inv *invocation) add(image images.Image, fill func(*images.Draft, *unpacker, *images.Image) error) error {
	draft, err := images.NewDraft(inv.store)
	if err != nil {
		return err
	}
	u := &unpacker{ctx: inv.ctx, root: draft.Root, bounds: inv.bounds}
	if err = fill(draft, u, &image); err == nil && image.Size == 0 {
		image.Size, err = u.finish()
	}
	if err == nil {
		err = inv.ctx.Err()
	}
	if err == nil {
		err = draft.Commit(image)
	}
	if err = errors.Join(err, draft.Close()); err != nil {
		return err
	}
	return cli.PrintLines(image.Name + " " + image.Digest)
}
