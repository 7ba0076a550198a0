package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon/cordon/internal/excerpt"
	"github.com/cordon/cordon/internal/fault"
)

const (
	maxDepth   = 32
	maxVisited = 100_000
	walkTime   = 20 * time.Second
	maxNames   = 1000
	maxMatches = 200
	maxPattern = 1000
	// maxChoices bounds a glob's braces, which multiply the time of each match.
	maxChoices = 3
	// maxMatchLine is how much is shown of a line that matches.
	maxMatchLine = 400
)

// walk is one pass over a tree, and what it has found.
type walk struct {
	*call
	root, glob string
	depth      int
	scrub      func(string) string
	deadline   time.Time
	// linesLeft is how many more lines fit.
	linesLeft, visited, skipped int
	out                         strings.Builder
	// stopped says which limit ended it; tooDeep, that it left out folders at maxDepth.
	stopped string
	tooDeep bool
}

// walkFiles shows visit each entry below root that matches glob; or root itself, with no entry, if that is a file.
// search_files skips the files that are not text, unless path names one.
func (k *call) walkFiles(w *walk, visit func(w *walk, name string, entry fs.DirEntry) error) (*mcp.CallToolResult, error) {
	if len(w.glob) > maxPattern || strings.Count(w.glob, "{") > maxChoices ||
		strings.Count(w.glob, "**") > maxChoices || !doublestar.ValidatePattern(w.glob) {
		return nil, advise(errors.New("glob is not valid, is longer than 1,000 bytes, or has more than three {} or **"),
			"Give one such as *.go or src/**/*.{ts,tsx}.")
	}
	w.call, w.root, w.glob = k, cmp.Or(w.root, "."), strings.TrimPrefix(w.glob, "./")
	return k.withFiles("read", w.root, func(scrub func(string) string) (string, error) {
		w.scrub, w.deadline = scrub, time.Now().Add(walkTime)
		if err := w.enter("", 1, visit); err != nil {
			return "", err
		}
		if w.out.Len() == 0 {
			w.out.WriteString("[cordon: nothing found]\n")
		}
		if w.skipped > 0 {
			fmt.Fprintf(&w.out,
				"[cordon: %d files or folders were skipped: they cannot be read, or are larger than 8 MiB]\n", w.skipped)
		}
		if w.tooDeep {
			fmt.Fprintf(&w.out, "[cordon: folders more than %d deep were skipped]\n", maxDepth)
		}
		if w.stopped != "" {
			fmt.Fprintf(&w.out, "[cordon: stopped at the limit of %s; narrow path, glob or pattern]\n", w.stopped)
		}
		return w.out.String(), nil
	})
}

// name spells a path below the root so that the other tools take it.
func (w *walk) name(below string) string {
	if below == "" || w.root == "." {
		return cmp.Or(below, w.root)
	}
	return strings.TrimRight(w.root, "/") + "/" + below
}

// entries closes the folder before anything in it is opened. That is done by name, by the session:
// through this descriptor the host would follow links, and skip the sandbox's rules.
func (w *walk) entries(name string) (entries []fs.DirEntry, isFolder bool, err error) {
	folder, err := w.session.Open(name)
	if err != nil {
		return nil, false, err
	}
	defer func() { _ = folder.Close() }()
	if info, err := folder.Stat(); err != nil || !info.IsDir() {
		return nil, false, err
	}
	if entries, err = folder.ReadDir(maxVisited + 1); errors.Is(err, io.EOF) {
		err = nil
	}
	slices.SortFunc(entries, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	return entries, true, err
}

func (w *walk) enter(folder string, depth int, visit func(*walk, string, fs.DirEntry) error) error {
	entries, isFolder, err := w.entries(w.name(folder))
	if err != nil {
		return err
	} else if !isFolder && folder == "" {
		return visit(w, w.root, nil)
	}
	for _, entry := range entries {
		w.visited++
		if w.over() {
			break
		}
		below := path.Join(folder, entry.Name())
		if w.matches(below) && visit(w, w.name(below), entry) != nil {
			w.skipped++
		}
		switch {
		case !entry.IsDir() || entry.Name() == ".git" || entry.Name() == "node_modules":
		case depth == w.depth:
			w.tooDeep = w.tooDeep || depth == maxDepth
		case w.enter(below, depth+1, visit) != nil:
			w.skipped++
		}
	}
	return nil
}

// matches holds a glob with no slash against the last name alone.
func (w *walk) matches(below string) bool {
	if w.glob == "" {
		return true
	} else if !strings.Contains(w.glob, "/") {
		below = path.Base(below)
	}
	return doublestar.MatchUnvalidated(w.glob, w.scrub(below))
}

func (w *walk) over() bool {
	switch {
	case w.stopped != "":
	case w.visited > maxVisited:
		w.stopped = "100,000 entries"
	case time.Now().After(w.deadline) || w.ctx.Err() != nil:
		w.stopped = walkTime.String()
	}
	return w.stopped != ""
}

// add adds a line, unless it is one too many. limit names the bound on their number.
func (w *walk) add(name, rest, limit string) {
	line := fault.Printable(w.scrub(name)) + rest + "\n"
	w.linesLeft--
	switch {
	case w.linesLeft < 0:
		w.stopped = limit
	case w.out.Len()+len(line) > maxPage:
		w.stopped = "64 KiB"
	default:
		w.out.WriteString(line)
	}
}

type listInput struct {
	Path  string `json:"path,omitempty" jsonschema:"the folder; the workspace if left out"`
	Glob  string `json:"glob,omitempty" jsonschema:"only these names, such as *.go or src/**/*.ts"`
	Depth int    `json:"depth,omitempty" jsonschema:"how many levels, at most 32; if left out 1, or 32 with a glob"`
}

func (k *call) listFiles(in listInput) (*mcp.CallToolResult, error) {
	if in.Depth < 0 || in.Depth > maxDepth {
		return nil, fmt.Errorf("depth must be from 1 to %d", maxDepth)
	} else if in.Depth == 0 && in.Glob != "" {
		in.Depth = maxDepth
	}
	return k.walkFiles(&walk{root: in.Path, glob: in.Glob, depth: max(in.Depth, 1), linesLeft: maxNames},
		func(w *walk, name string, entry fs.DirEntry) error {
			mark := ""
			if entry != nil && entry.IsDir() {
				mark = "/"
			} else if entry != nil && entry.Type() == fs.ModeSymlink {
				mark = "@"
			}
			w.add(name, mark, "1,000 names")
			return nil
		})
}

type searchInput struct {
	Pattern string `json:"pattern" jsonschema:"a regular expression in RE2 syntax, for one line; begin with (?i) to ignore case"`
	Path    string `json:"path,omitempty" jsonschema:"a folder or a file; the workspace if left out"`
	Glob    string `json:"glob,omitempty" jsonschema:"only these files, such as *.go or src/**/*.ts"`
}

func (k *call) searchFiles(in searchInput) (*mcp.CallToolResult, error) {
	if in.Pattern == "" || len(in.Pattern) > maxPattern {
		return nil, errors.New("pattern must be from 1 to 1,000 bytes")
	}
	pattern, err := regexp.Compile(in.Pattern)
	if err != nil {
		return nil, advise(err,
			`The syntax is RE2, with no lookaround or backreference. Put \ before punctuation that is meant as it is.`)
	}
	return k.walkFiles(&walk{root: in.Path, glob: in.Glob, depth: maxDepth, linesLeft: maxMatches},
		func(w *walk, name string, entry fs.DirEntry) error {
			if entry != nil && !entry.Type().IsRegular() {
				return nil
			}
			contents, err := w.readText(name)
			if errors.Is(err, errBinary) && entry != nil {
				return nil
			}
			number := 0
			for line := range strings.Lines(strings.TrimPrefix(w.scrub(contents), "\ufeff")) {
				number++
				if w.over() {
					break
				}
				line = strings.TrimRight(line, "\r\n")
				if w.finds(pattern, line) {
					w.add(name, fmt.Sprintf(":%d:%s", number, excerpt.Of(line, maxMatchLine)), "200 matches")
				}
			}
			return err
		})
}

// finds keeps to the deadline within a long line too: a match takes the line's length times the pattern's size.
func (w *walk) finds(pattern *regexp.Regexp, line string) bool {
	if len(line) <= maxPage {
		return pattern.MatchString(line)
	}
	return pattern.MatchReader(timedLine{strings.NewReader(line), w}) && !w.over()
}

// timedLine is a line that ends when its walk is over.
type timedLine struct {
	line *strings.Reader
	walk *walk
}

func (t timedLine) ReadRune() (rune, int, error) {
	if t.line.Len()%1024 < utf8.UTFMax && t.walk.over() {
		return 0, 0, io.EOF
	}
	return t.line.ReadRune()
}
