package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/nsjail"
)

// printable returns a list for JSON: present, with each path as text.
func printable(list []nsjail.Change) []nsjail.Change {
	out := append([]nsjail.Change{}, list...)
	for i := range out {
		out[i].Path = fault.Printable(out[i].Path)
	}
	return out
}

func (r *review) diff(named []string) error {
	if r.json {
		list, err := r.Staged(named...)
		if err != nil {
			return err
		}
		return cli.PrintList("changes", printable(list))
	}
	_, notTerminal := unix.IoctlGetTermios(1, unix.TCGETS)
	out := bufio.NewWriter(os.Stdout)
	var total nsjail.Difference
	paths := 0
	err := r.Diff(notTerminal == nil || r.stat, func(d nsjail.Difference) (err error) {
		paths, total.Added, total.Removed = paths+1, total.Added+d.Added, total.Removed+d.Removed
		total.Scrubbed = total.Scrubbed || d.Scrubbed
		switch {
		case r.stat:
			_, err = fmt.Fprintln(out, r.statLine(d))
		case notTerminal == nil:
			_, err = out.WriteString(colour(r.remark(d, d.Patch != "") + d.Patch))
		case d.Foreign:
			_, err = out.WriteString(r.remark(d, false))
		default:
			_, _ = out.WriteString(r.remark(d, d.Patch != "")) // the next write tells of a failure
			_, err = out.WriteString(d.Patch)
		}
		return err
	}, named...)
	if r.stat && paths > 0 {
		_, _ = fmt.Fprintf(out, "%s, +%d -%d\n", count(paths, "change"), total.Added, total.Removed) // Flush tells of a failure
	}
	err = errors.Join(err, out.Flush())
	if total.Scrubbed && !r.stat {
		cli.Report(fault.New("the changes hold a stored secret, which this patch leaves out",
			"cordon apply carries them whole; or cordon diff --unscrubbed"))
	}
	return err
}

func (r *review) statLine(d nsjail.Difference) string {
	line := fmt.Sprintf("%-8s %s", d.Kind, fault.Printable(d.Path))
	switch {
	case d.Folder:
		line += "/"
	case d.Binary:
		line += " (binary)"
	default:
		line += fmt.Sprintf(" +%d -%d", d.Added, d.Removed)
	}
	if d.Mode != "" {
		line += " (mode " + d.Mode + ")"
	}
	if d.Attributes {
		line += " (attributes)"
	}
	if d.Conflict {
		line += " (conflict: the host has changed it too)"
	}
	return line
}

// remark says what the patch does not, in a line that git apply passes over.
func (r *review) remark(d nsjail.Difference, patched bool) string {
	if patched && !d.Conflict && !d.Attributes && d.Mode == "" {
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
		text := strings.Join(fields, "\t")
		if code == "" || plain {
			out.WriteString(text + "\n")
		} else {
			out.WriteString("\x1b[" + code + "m" + text + "\x1b[m\n")
		}
	}
	return out.String()
}
