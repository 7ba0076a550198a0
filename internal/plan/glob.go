package plan

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
)

// The bounds of the one walk that all globs share.
const (
	maxWalked = 1_000_000
	maxDepth  = 256
)

// pattern is a glob below a folder.
type pattern struct {
	rule          *rule
	base, glob    string
	untrackedOnly bool
}

// splitGlob splits off the components from the first that has a wildcard, and
// unescapes those before it.
func splitGlob(text string) (base, glob string) {
	var literal []byte
	baseEnd, globStart := 0, 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && i+1 < len(text) && strings.IndexByte(`*?[]{}\`, text[i+1]) >= 0:
			i++
		case strings.IndexByte("*?[{", c) >= 0:
			return string(literal[:baseEnd]) + ".", strings.TrimRight(text[globStart:], "/")
		case c == '/':
			baseEnd, globStart = len(literal)+1, i+1
		}
		literal = append(literal, text[i])
	}
	return string(literal), ""
}

// reaches reports whether the pattern can match anything below dir.
func (pat pattern) reaches(dir string) bool {
	if !fsat.Within(dir, pat.base) {
		return fsat.Within(pat.base, dir)
	}
	if strings.Contains(pat.glob, "**") || strings.Contains(pat.glob, "{") {
		return true
	}
	globs := strings.Split(pat.glob, "/")
	for name := range strings.FieldsFuncSeq(dir[len(pat.base):], isSlash) {
		if len(globs) == 1 || !doublestar.MatchUnvalidated(globs[0], name) {
			return false
		}
		globs = globs[1:]
	}
	return true
}

// matcher returns a test for the names in dir. Most globs are "**/" and a
// name, and then the name's fixed ends rule out nearly every entry.
func (pat pattern) matcher(dir string) func(name string) bool {
	last := pat.glob[strings.LastIndexByte(pat.glob, '/')+1:]
	var prefix, suffix string
	if !strings.ContainsAny(pat.glob, `{\[`) {
		prefix, suffix = last, last
		if i := strings.IndexAny(last, "*?"); i >= 0 {
			prefix, suffix = last[:i], last[strings.LastIndexAny(last, "*?")+1:]
		}
	}
	return func(name string) bool {
		return strings.HasPrefix(name, prefix) && strings.HasSuffix(name, suffix) &&
			doublestar.MatchUnvalidated(pat.glob, strings.TrimPrefix(join(dir, name)[len(pat.base):], "/"))
	}
}

type walker struct {
	patterns        []pattern
	matches         [][]string
	walked, matched int
}

// walk returns each pattern's matches. It reads every folder once and follows no link.
func walk(patterns []pattern) ([][]string, error) {
	w := walker{patterns: patterns, matches: make([][]string, len(patterns))}
	var all []int
	var bases []string
	for i, pat := range patterns {
		all, bases = append(all, i), append(bases, pat.base)
	}
	slices.Sort(bases)
	for i, base := range bases {
		if slices.ContainsFunc(bases[:i], func(earlier string) bool { return fsat.Within(base, earlier) }) {
			continue
		}
		if err := w.folder(fsat.Host, base, base, all, 0); err != nil {
			return nil, fault.WithFix(fmt.Errorf("the globs in hide and protect: %w, at %s", err, base),
				"start them at a smaller folder, such as src/**/*.pem, or name the files")
		}
	}
	return w.matches, nil
}

func (w *walker) folder(parent fsat.Dir, name, dirPath string, live []int, depth int) error {
	live = slices.DeleteFunc(slices.Clone(live), func(i int) bool { return !w.patterns[i].reaches(dirPath) })
	if len(live) == 0 || dirPath == "/proc" || dirPath == "/sys" || dirPath == "/dev" {
		return nil
	}
	if depth > maxDepth {
		return fmt.Errorf("folders are nested more than %d deep", maxDepth)
	}
	// Opened through ".", which takes the right to search as well as to read.
	dir, err := parent.Sub(name + "/.")
	switch {
	case errors.Is(err, unix.EACCES):
		// The command could give itself the rights back, so all of it counts as a match.
		for _, i := range live {
			w.matches[i] = append(w.matches[i], dirPath+"/.")
		}
		return nil
	case fsat.Absent(err) || errors.Is(err, unix.ELOOP):
		return nil
	case err != nil:
		return err
	}
	defer dir.Close()
	entries, err := dir.List(maxWalked - w.walked)
	w.walked += len(entries)
	if errors.Is(err, fsat.ErrTooMany) {
		return fmt.Errorf("they cover more than %d files", maxWalked)
	} else if err != nil {
		return err
	}
	var tests []func(string) bool
	var tested []int
	for _, i := range live {
		if fsat.Within(dirPath, w.patterns[i].base) {
			tests, tested = append(tests, w.patterns[i].matcher(dirPath)), append(tested, i)
		}
	}
	for _, e := range entries {
		below := live
		for j, test := range tests {
			// A folder named .env is a Python environment.
			if i := tested[j]; test(e.Name) && (e.Type != unix.S_IFDIR || !w.patterns[i].untrackedOnly) {
				w.matches[i], w.matched = append(w.matches[i], join(dirPath, e.Name)), w.matched+1
				below = slices.DeleteFunc(slices.Clone(below), func(other int) bool { return other == i })
			}
		}
		if w.matched > maxWalked {
			return fmt.Errorf("they match more than %d files", maxWalked)
		}
		if e.Type == unix.S_IFDIR {
			if err := w.folder(dir, e.Name, path.Join(dirPath, e.Name), below, depth+1); err != nil {
				return err
			}
		}
	}
	return nil
}
