// Command cordon-image serves "cordon image": it fetches, unpacks and builds the
// roots that --image names. It runs on the host with the user's rights, and
// trusts no registry, archive or layer.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/docker/go-units"
	urfave "github.com/urfave/cli/v2"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/store/images"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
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
	runFlags []profiles.Flag
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, stop) // a second signal does not wait for the clean-up
	inv := invocation{ctx: ctx, bounds: bounds{bytes: 32 * units.GiB, files: 2_000_000}}
	program := cli.Program{Root: inv.command()}
	if err := program.Run(os.Args[1:]); err != nil {
		if ctx.Err() != nil {
			err = fault.New("interrupted, and nothing was added", "run the command again")
		}
		cli.Report(err)
		os.Exit(nsjail.ExitFailed)
	}
}

func (inv *invocation) command() *urfave.Command {
	maxSize := cli.Value("max-size", "refuse an image that unpacks to more than `SIZE`; 32GiB if left out",
		func(text string) (err error) {
			inv.bounds.bytes, err = units.RAMInBytes(text)
			return err
		})
	maxFiles := cli.Value("max-files", "refuse an image of more than `N` files; 2000000 if left out",
		func(text string) (err error) {
			inv.bounds.files, err = strconv.ParseInt(text, 0, 64)
			return errors.Unwrap(err) // without the name of the function
		})
	plainHTTP := cli.Switch("plain-http", "let a registry other than on loopback be reached without TLS", &inv.plainHTTP)
	tag := cli.Value("tag", "the `TAG` of the image to take from an archive that holds several", cli.Store(&inv.tag))
	base := cli.Value("from", "the `BASE`: an image's name, or a reference with @sha256:DIGEST", cli.Store(&inv.base))
	packages := cli.Value("packages", "a `FILE` of more packages, with # for comments", cli.Store(&inv.listFile))
	sandbox := cli.ProfileFlags(&inv.runFlags, "net", "allow-host", "host-port", "mount", "env", "memory", "cpus", "timeout")
	return &urfave.Command{
		Name:        "cordon image",
		Usage:       "pull, import, build, list and remove images",
		Description: "cordon image pull debian:12 debian\ncordon image build tools --from debian git make",
		Subcommands: []*urfave.Command{{
			Name:        "pull",
			Usage:       "fetch an image from a registry, with your Docker login",
			Description: "cordon image pull debian:12 debian",
			ArgsUsage:   "REFERENCE [NAME]",
			Flags:       cli.Flags(maxSize, maxFiles, plainHTTP),
			Action:      cli.Args(1, 2, inv.withStore(inv.pullCommand)),
		}, {
			Name:        "import",
			Usage:       "add an OCI or Docker archive, or a tarball of a root",
			Description: "docker save app | cordon image import - app",
			ArgsUsage:   "FILE|- [NAME]",
			Flags:       cli.Flags(maxSize, maxFiles, tag),
			Action:      cli.Args(1, 2, inv.withStore(inv.importCommand)),
		}, {
			Name:        "build",
			Usage:       "install packages in a base, and keep the result",
			Description: "cordon image build tools --from debian git make",
			ArgsUsage:   "NAME [PACKAGE…]",
			Flags: append(cli.Flags(maxSize, maxFiles, plainHTTP, base, packages),
				cli.Group("sandbox of the build", sandbox...)...),
			Action: cli.Args(1, cli.Many, inv.withStore(inv.buildCommand)),
		}, {
			Name:        "list",
			Usage:       "list the images",
			Description: "cordon image list --json",
			Flags:       cli.Flags(cli.JSON(&inv.json)),
			Action:      cli.Args(0, 0, inv.withStore(inv.list)),
		}, {
			Name:        "remove",
			Usage:       "remove images; homes are kept",
			Description: "cordon image remove tools",
			ArgsUsage:   "NAME…",
			Action:      cli.Args(1, cli.Many, inv.withStore(inv.remove)),
		}},
	}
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
		lines = append(lines, fmt.Sprintf("%-24s %.19s %9s  %s", image.Name, image.Digest,
			units.BytesSize(float64(image.Size)), image.Source))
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
