package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/changes"
	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/git"
)

type changeJSON struct {
	Path     string `json:"path"`
	Kind     string `json:"kind"`
	Conflict bool   `json:"conflict,omitempty"`
}

func (r *review) changesJSON(list []changes.Change) []changeJSON {
	out := make([]changeJSON, len(list))
	for i, c := range list {
		out[i] = changeJSON{fault.Printable(c.Relative(r.dir)), c.Kind, c.Conflict}
	}
	return out
}

func (r *review) diff([]string) error {
	if r.json {
		list, err := r.store.Staged()
		if err != nil {
			return err
		}
		return cli.PrintJSON(struct {
			Version int          `json:"version"`
			Changes []changeJSON `json:"changes"`
		}{1, r.changesJSON(list)})
	}
	// Git applies a patch from the top of the repository, wherever it is started.
	base := r.dir
	if repo := git.Enclosing(r.dir); repo != nil {
		base = repo.Worktree
	}
	_, notTerminal := unix.IoctlGetTermios(1, unix.TCGETS)
	out := bufio.NewWriter(os.Stdout)
	var total changes.Difference
	paths := 0
	err := r.store.Diff(base, notTerminal == nil || r.stat, func(d changes.Difference) (err error) {
		paths, total.Added, total.Removed = paths+1, total.Added+d.Added, total.Removed+d.Removed
		switch {
		case r.stat:
			_, err = fmt.Fprintln(out, r.statLine(d))
		case notTerminal == nil:
			_, err = out.WriteString(colour(r.remark(d, d.Patch != "") + d.Patch))
		case d.Foreign:
			_, err = out.WriteString(r.remark(d, false))
		default:
			_, err = out.WriteString(r.remark(d, d.Patch != "") + d.Patch)
		}
		return err
	})
	if r.stat && paths > 0 {
		_, _ = fmt.Fprintf(out, "%s, +%d -%d\n", count(paths, "change"), total.Added, total.Removed) // Flush tells of a failure
	}
	return errors.Join(err, out.Flush())
}

func (r *review) statLine(d changes.Difference) string {
	line := fmt.Sprintf("%-8s %s", d.Kind, fault.Printable(d.Relative(r.dir)))
	switch {
	case d.Folder:
		line += "/"
	case d.Binary:
		line += " (binary)"
	default:
		line += fmt.Sprintf(" +%d -%d", d.Added, d.Removed)
	}
	if d.Conflict {
		line += " (conflict: the host has changed it too)"
	}
	return line
}

// remark says what the patch does not, in a line that git apply passes over.
func (r *review) remark(d changes.Difference, patched bool) string {
	if patched && !d.Conflict {
		return ""
	}
	return "# " + r.statLine(d) + "\n"
}

// colour makes a patch fit for a terminal, on which a file's contents must stay text.
func colour(patch string) string {
	var out strings.Builder
	plain := os.Getenv("NO_COLOR") != ""
	inHunk := false
	for line := range strings.Lines(patch) {
		inHunk = line[0] == '@' || inHunk && line[0] != 'd'
		code := map[byte]string{'+': "32", '-': "31", '@': "36"}[line[0]]
		if !inHunk {
			code = "1"
		}
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		for i := range fields {
			fields[i] = fault.Printable(fields[i])
		}
		if text := strings.Join(fields, "\t"); code == "" || plain {
			out.WriteString(text + "\n")
		} else {
			out.WriteString("\x1b[" + code + "m" + text + "\x1b[m\n")
		}
	}
	return out.String()
}
