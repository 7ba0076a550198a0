package nsjail

import (
	"cmp"
	"context"
	"io"
	"path"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/plan"
	"github.com/cordon/cordon/internal/store/homes"
	"github.com/cordon/cordon/internal/store/state"
	"github.com/cordon/cordon/internal/tilde"
	"github.com/cordon/cordon/internal/transfer"
)

// Files streams files into and out of a session or a home, as cordon cp does. No link leads a copy out of either,
// and a file is replaced only once its copy is whole. Secrets are not scrubbed. Session.Files and HomeFiles make one.
type Files struct {
	// Warn, if set, hears of what a copy leaves out.
	Warn func(error)

	// at calls use with the place that name means.
	at func(name string, use func(transfer.Place) error) error
}

// Files returns the files of the session, which must be running, as its commands see them: with its temporary
// folders, its stage and its rules. A relative name starts at the workspace, or at the home that stands in for one.
func (s *Session) Files() Files {
	return Files{Warn: s.Warn, at: func(name string, use func(transfer.Place) error) error {
		if tilde.Starts(name) {
			return fault.New(name+" begins with ~, which only a shell expands", "give an absolute path, or one relative to the workspace")
		}
		return s.handle.WithFiles(func(tree transfer.Tree) error { return use(transfer.Place{Tree: tree, Path: cmp.Or(name, ".")}) })
	}}
}

// HomeFiles returns the files of a sealed home that exists. A name is relative to it, or is in /cordon/home or /cordon/shared.
func HomeFiles(home string) Files {
	return Files{at: func(name string, use func(transfer.Place) error) error {
		if name == "~" || strings.HasPrefix(name, "~/") {
			name = "." + name[1:]
		}
		prefix := ""
		for _, folder := range []string{plan.HomeInside, plan.SharedInside} {
			if fsat.Within(name, folder) {
				prefix = folder
			}
		}
		if path.IsAbs(name) && prefix == "" {
			return fault.New(name+" is not in the home "+home,
				"give a path that is relative to the home, or one in "+plan.HomeInside+" or "+plan.SharedInside)
		}
		return withState(func(store state.Dir) error {
			return homes.WithFiles(store, home, prefix == plan.SharedInside, func(root fsat.Dir) error {
				return use(transfer.Place{Tree: transfer.Within(root, prefix), Path: cmp.Or(name, ".")})
			})
		})
	}}
}

// CopyIn copies a file or a folder of the host's, as cp -R does. Links in a folder are copied as links.
func (f Files) CopyIn(ctx context.Context, hostPath, name string) error {
	return f.between(hostPath, name, func(host, inside transfer.Place) error {
		return (&transfer.Copier{Context: ctx, Warn: f.Warn}).Copy(host, inside)
	})
}

// CopyOut copies a file or a folder to the host, as cp -R does. It leaves out special files, setuid, setgid and
// sticky bits, and links that may lead out of the folders that it makes. It fails past 128 levels.
func (f Files) CopyOut(ctx context.Context, name, hostPath string) error {
	return f.between(hostPath, name, func(host, inside transfer.Place) error {
		return (&transfer.Copier{Context: ctx, Warn: f.Warn, Hostile: true}).Copy(inside, host)
	})
}

func (f Files) between(hostPath, name string, use func(host, inside transfer.Place) error) error {
	host, err := transfer.OnHost(hostPath)
	if err != nil {
		return err
	}
	defer host.Close()
	return f.at(name, func(inside transfer.Place) error { return use(transfer.Place{Tree: host, Path: hostPath}, inside) })
}

// Write makes all that source holds the contents of a file. It makes missing folders.
func (f Files) Write(ctx context.Context, name string, source io.Reader) error {
	return f.at(name, func(inside transfer.Place) error { return transfer.Write(ctx, inside, source) })
}

// Read writes a file's contents to w.
func (f Files) Read(ctx context.Context, name string, w io.Writer) error {
	return f.at(name, func(inside transfer.Place) error { return transfer.Read(ctx, inside, w) })
}
