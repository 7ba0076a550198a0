package main

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/cordon/cordon/internal/companion"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/store/homes"
	"github.com/cordon/cordon/internal/store/images"
)

// buildHome starts the name of the home in which a build runs.
const buildHome = "cordon-image-build."

// install gets the packages as its arguments, so they stay text.
const install = `set -e
if command -v apt-get >/dev/null; then
	apt-get update
	apt-get install -y --no-install-recommends -- "$@"
	apt-get clean
	rm -rf /var/lib/apt/lists/*
elif command -v apk >/dev/null; then
	apk add --no-cache -- "$@"
else
	echo "the base has neither apt-get nor apk" >&2
	exit 1
fi`

func (inv *invocation) buildCommand(args []string) error {
	if err := images.CheckName(args[0]); err != nil {
		return err
	}
	packages, err := inv.packages(args[1:])
	if err != nil {
		return err
	}
	base, err := inv.findBase()
	if err != nil {
		return err
	}
	root, err := base.Hold(inv.store)
	if err != nil {
		return err
	}
	defer root.Close()
	// One list can give other files tomorrow, and no home's layer must be taken to fit both.
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(base.Digest+rand.Text())))
	image := images.Image{
		Name: args[0], Digest: digest, Source: base.Name + "@" + base.Digest, Packages: packages, Env: base.Env,
	}
	return inv.add(image, func(_ *images.Draft, u *unpacker, _ *images.Image) error {
		inv.removeBuildHomes()
		defer inv.removeBuildHomes()
		name := buildHome + rand.Text()
		home, err := homes.Use(inv.store, name)
		if err != nil {
			return err
		}
		defer home.Close()
		if err := inv.install(name, base, packages); err != nil {
			return err
		}
		if err := u.linkTree(root, u.root, 0); err != nil {
			return err
		}
		return home.EachLayer(base, func(layer fsat.Dir) error { return u.linkTree(layer, u.root, 0) })
	})
}

// removeBuildHomes also takes those of builds that were killed. A live build holds its own.
func (inv *invocation) removeBuildHomes() {
	list, _ := homes.List(inv.store) // what is left shows in cordon home list
	for _, home := range list {
		if strings.HasPrefix(home.Name, buildHome) {
			_ = homes.Remove(inv.store, home.Name)
		}
	}
}

func (inv *invocation) packages(packages []string) ([]string, error) {
	if inv.listFile != "" {
		const maxList = 1 << 16
		file, err := os.Open(inv.listFile)
		if err != nil {
			return nil, fault.WithFix(err, "give --packages a file that lists them; or name them after the image")
		}
		defer func() { _ = file.Close() }()
		text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxList+1))
		if err == nil && len(text) > maxList {
			err = fmt.Errorf("%s is larger than %d bytes", inv.listFile, maxList)
		}
		if err != nil {
			return nil, fault.WithFix(err, "give --packages a text file that lists them")
		}
		for line := range strings.FieldsFuncSeq(string(text), func(r rune) bool { return r == '\n' || r == '\r' }) {
			line, _, _ = strings.Cut(line, "#")
			packages = append(packages, strings.Fields(line)...)
		}
	}
	const alphanumeric = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	for _, name := range packages {
		if strings.IndexAny(name, alphanumeric) != 0 || strings.Trim(name, alphanumeric+"+-._:~=<>@/*") != "" {
			return nil, fault.New(fmt.Sprintf("%q is not a package's name", name),
				"write NAME or NAME=VERSION, with spaces between them")
		}
	}
	if len(packages) == 0 {
		return nil, fault.New("no package to install", "name them after the image, or list them in the file of --packages")
	}
	return packages, nil
}

// findBase never asks a registry what a tag means today.
// It takes a local image's name, with or without a digest, or a registry's reference with one, which it pulls as base-….
func (inv *invocation) findBase() (images.Image, error) {
	spelled, digest, pinned := strings.Cut(inv.base, "@")
	if !pinned {
		base, err := images.Find(inv.store.Path, inv.base)
		if errors.Is(err, images.ErrNoImage) || images.CheckName(inv.base) != nil {
			err = fault.New(fmt.Sprintf("the base %q is neither an image of yours nor pinned by a digest", inv.base),
				"give --from a name in cordon image list, or REFERENCE@sha256:DIGEST")
		}
		return base, err
	}
	list, _ := images.List(inv.store) // one that cannot be read is fetched again
	if i := slices.IndexFunc(list, func(i images.Image) bool {
		return i.Digest == digest || strings.HasSuffix(i.Source, "@"+digest) && i.Packages == nil
	}); i >= 0 {
		return list[i], nil
	}
	// The name of a local image must not turn into a question to the default registry.
	if slices.ContainsFunc(list, func(i images.Image) bool {
		return i.Name == spelled && !strings.Contains(i.Source, "/"+spelled+"@")
	}) {
		return images.Image{}, fault.New("the image "+spelled+" does not have the digest "+digest,
			"see cordon image list --json; for a registry's image, write its full reference")
	}
	reference, err := inv.parse(inv.base)
	if err != nil {
		return images.Image{}, err
	}
	name := fmt.Sprintf("base-%.12s", strings.TrimPrefix(digest, "sha256:"))
	if err := inv.pull(reference, name); err != nil {
		return images.Image{}, err
	}
	return images.Find(inv.store.Path, name)
}

// install runs the base's package manager in a sandbox, where it sees nothing of the user's or of other homes'.
func (inv *invocation) install(home string, base images.Image, packages []string) error {
	cordon, err := companion.Find("cordon", "cordon image build")
	if err != nil {
		return err
	}
	run := []string{"run", "--profile=sealed", "--home=" + home, "--image=" + base.Name, "--hide=" + plan.SharedInside}
	for _, flag := range inv.runFlags {
		run = append(run, "--"+flag.Name+"="+flag.Value)
	}
	run = slices.Concat(run, []string{"--", "/bin/sh", "-c", install, "install"}, packages)
	cmd := exec.CommandContext(inv.ctx, cordon, run...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = os.Stderr, os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 5 * time.Second
	if err := cmd.Run(); err != nil {
		return fault.WithFix(fmt.Errorf("the packages were not installed: %w", err),
			"see the output above; reach a private mirror with --allow-host or --host-port")
	}
	if now, _ := images.Find(inv.store.Path, base.Name); now.Digest != base.Digest {
		return fault.New("the base "+base.Name+" was replaced during the build", "build again")
	}
	return nil
}

// linkTree applies a root, or an overlay's layer, to another root. It links the
// files, which never change, and so copies nothing.
func (u *unpacker) linkTree(from, to fsat.Dir, depth int) error {
	return from.Each(".", depth, func(from fsat.Dir, e fsat.Entry) error {
		info, err := from.Stat(e.Name)
		u.files, u.written = u.files+1, u.written+info.Size
		if err := cmp.Or(err, u.ctx.Err(), u.bounds.check(u.written, u.files)); err != nil {
			return err
		}
		if !info.IsDir() || from.Opaque(e.Name) {
			if err := to.RemoveAll(e.Name); err != nil {
				return err
			}
		}
		switch {
		case info.IsDir():
			return u.linkDir(from, to, e.Name, info.Perm(), depth)
		case !info.IsRegular() && !info.IsLink():
			return nil // a whiteout, or a socket that some daemon left
		case info.IsRegular() && info.Perm() != fileMode(info.Perm()):
			if err := unix.Fchmodat(int(from), e.Name, fileMode(info.Perm()), 0); err != nil {
				return err
			}
		}
		return unix.Linkat(int(from), e.Name, int(to), e.Name, 0)
	})
}

func (u *unpacker) linkDir(from, to fsat.Dir, name string, mode uint32, depth int) error {
	if err := placeDir(to, name, mode); err != nil {
		return err
	}
	source, release, err := from.OpenForce(name)
	if err != nil {
		return err
	}
	defer release()
	target, err := to.Sub(name)
	if err != nil {
		return err
	}
	defer target.Close()
	return u.linkTree(source, target, depth+1)
}
