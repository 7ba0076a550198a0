package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon/cordon/internal/excerpt"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/tilde"
	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

// Every file is opened by the session, inside the sandbox. No name from the model is ever opened on the host.

const (
	maxPath = 4096
	maxFile = 8 << 20
	// maxPage bounds what a file tool returns.
	maxPage = 64 << 10
)

var (
	errLongPath = errors.New("a path is at most 4,096 bytes")
	errLarge    = errors.New("it is larger than 8 MiB")
	errBinary   = errors.New("it is not text")
	errUnasked  = errors.New("the person must be asked first")
)

// withFiles does a file tool's work, and returns its text. A secret must be scrubbed
// before any text is cut or searched, or the tool would give it away in pieces.
func (k *call) withFiles(access, name string, work func(scrub func(string) string) (string, error)) (*mcp.CallToolResult, error) {
	if err := checkPath(name); err != nil {
		return nil, err
	}
	scrub, err := k.scrubber()
	if err != nil {
		return nil, err
	}
	var text string
	err = k.withSlot(k.ctx, func(l pendingGrant) bool { return l.covers(k.absolute(name)) }, func(bool) (_ bool, err error) {
		text, err = work(scrub)
		return !errors.Is(err, errUnasked), err
	})
	if err != nil {
		return nil, k.fileRefusal(access, name, err)
	}
	return textResult(text)
}

func checkPath(name string) error {
	switch {
	case name == "" || strings.Contains(name, "\x00"):
		return errors.New("path is empty, or holds a NUL byte")
	case len(name) > maxPath:
		return errLongPath
	case tilde.Starts(name):
		return advise(errors.New("path cannot begin with ~, which only a shell expands"),
			"Give an absolute path, or one relative to the workspace.")
	}
	return nil
}

func (c *connection) fileRefusal(access, name string, err error) error {
	fix := fault.Fix(err)
	switch _, advised := errors.AsType[advisedError](err); {
	case advised:
		return err
	case errors.Is(err, errLarge) || errors.Is(err, errBinary):
		return advise(err, "Call run, with a program such as head, grep, sed or od.")
	case !strings.HasPrefix(fix, "--read ") && !strings.HasPrefix(fix, "--write "):
		if fix == "" && errors.Is(err, fs.ErrNotExist) {
			return advise(err, "Call list_files to see what is there.")
		}
		return err
	}
	switch asked, refusal := c.checkRequest(access, name); {
	case asked != nil:
		return advise(err, c.howToAsk(access, name, fix))
	case refusal != nil:
		return advise(err, strings.Join(c.errorText(refusal), "\n"))
	}
	return advise(err,
		"File tools reach only the granted folders; a command (run) may reach more. "+
			"Only the person can change that, by filesystem.fileTools in the profile.")
}

// text reads an open file, which must be text.
func text(file *os.File) (string, error) {
	var data strings.Builder
	info, err := file.Stat()
	switch {
	case err != nil:
	case info.IsDir():
		return "", advise(fmt.Errorf("%s is a folder", file.Name()), "Call list_files.")
	case info.Size() <= maxFile:
		data.Grow(int(info.Size()))
		_, err = io.Copy(&data, io.LimitReader(file, maxFile+1)) // it may be growing
	}
	switch {
	case err != nil:
	case max(info.Size(), int64(data.Len())) > maxFile:
		err = errLarge
	case strings.Contains(data.String(), "\x00"):
		err = errBinary
	default:
		return data.String(), nil
	}
	return "", fmt.Errorf("cannot read %s: %w", file.Name(), err)
}

func (c *connection) readText(name string) (string, error) {
	file, err := c.session.Open(name)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	return text(file)
}

type readInput struct {
	Path  string `json:"path"`
	Line  int    `json:"line,omitempty" jsonschema:"the first line to read, counted from 1"`
	Lines int    `json:"lines,omitempty" jsonschema:"how many lines; as many as fit if left out"`
}

func (k *call) readFile(in readInput) (*mcp.CallToolResult, error) {
	if in.Line < 0 || in.Lines < 0 {
		return nil, errors.New("line and lines cannot be negative")
	}
	return k.withFiles("read", in.Path, func(scrub func(string) string) (string, error) {
		contents, err := k.readText(in.Path)
		if err != nil {
			return "", err
		}
		return page(scrub(contents), cmp.Or(in.Line, 1), in.Lines)
	})
}

// page returns whole lines, from first on, and says how to get the rest. count is 0 for all that fit.
func page(contents string, first, count int) (string, error) {
	var out strings.Builder
	total, next := 0, 0
	for line := range strings.Lines(contents) {
		total++
		switch {
		case total < first || next > 0:
		case total == first:
			out.WriteString(excerpt.Of(line, maxPage))
		case count > 0 && total-first >= count || out.Len()+len(line) > maxPage:
			next = total
		default:
			out.WriteString(line)
		}
	}
	switch {
	case total == 0:
		return "[cordon: the file is empty]", nil
	case first > total:
		return "", fmt.Errorf("there is no line %d: the file has %d", first, total)
	case next > 0:
		fmt.Fprintf(&out, "[cordon: lines %d to %d of %d; for more, call read_file with line %d]",
			first, next-1, total, next)
	}
	return out.String(), nil
}

type writeInput struct {
	Path    string `json:"path"`
	Content string `json:"content" jsonschema:"all that the file is to hold"`
}

func (k *call) writeFile(in writeInput) (*mcp.CallToolResult, error) {
	if strings.HasSuffix(in.Path, "/") {
		return nil, errors.New("path ends in a slash, and must name a file; missing folders are made for it")
	}
	if len(in.Content) > maxFile {
		return nil, k.fileRefusal("write", in.Path, fmt.Errorf("cannot write the content: %w", errLarge))
	}
	detail := fmt.Sprintf("Its %d bytes are to be: %q", len(in.Content), excerpt.Of(in.Content, maxLine))
	return k.change(in.Path, detail, func(scrub func(string) string) (string, string, error) {
		// A model that writes back what it read would put the marker in the secret's place.
		if strings.Contains(in.Content, "[secret:") {
			if old, err := k.readText(in.Path); err == nil && scrub(old) != old {
				return "", "", advise(fmt.Errorf(
					"%s holds a secret, and content only its marker, so the secret would be lost", in.Path),
					"Call edit_file to change the rest.")
			}
		}
		return in.Content, fmt.Sprintf("Wrote %d bytes.", len(in.Content)), nil
	})
}

// change writes the contents that prepare returns, once the person has allowed it if they must. It is checked with the
// call's grants in force. Nothing is held while the person thinks, so all is done again then: a link may have moved.
func (k *call) change(
	name, detail string, prepare func(scrub func(string) string) (contents, report string, err error),
) (*mcp.CallToolResult, error) {
	for allowed := ""; ; {
		var open *nsjail.Question
		result, err := k.withFiles("write", name, func(scrub func(string) string) (string, error) {
			k.writing.Lock()
			defer k.writing.Unlock()
			contents, report, err := prepare(scrub)
			if err == nil && k.profile.Approval == profiles.ApprovalUntrusted {
				open, err = k.session.JudgeWrite(name)
			}
			switch {
			case err != nil:
				return "", err
			case open != nil && open.Action != allowed && !k.approved(open.Action):
				return "", errUnasked
			}
			return report, k.session.WriteFile(name, []byte(contents))
		})
		if !errors.Is(err, errUnasked) {
			return result, err
		}
		if err := k.approveChange(question{action: open.Action, why: open.Reason + ".\n" + detail}); err != nil {
			return nil, err
		}
		allowed = open.Action
	}
}

type editInput struct {
	Path string `json:"path"`
	Old  string `json:"old" jsonschema:"the text to replace, exactly; it must occur once, unless all is set"`
	New  string `json:"new" jsonschema:"what takes its place"`
	All  bool   `json:"all,omitempty" jsonschema:"replace every occurrence"`
}

func (k *call) editFile(in editInput) (*mcp.CallToolResult, error) {
	if in.Old == "" {
		return nil, advise(errors.New("old is empty"), "Give the text to replace, or call write_file.")
	}
	detail := fmt.Sprintf("%q is to become %q", excerpt.Of(in.Old, maxLine), excerpt.Of(in.New, maxLine))
	return k.change(in.Path, detail, func(scrub func(string) string) (string, string, error) {
		contents, err := k.readText(in.Path)
		if err != nil {
			return "", "", err
		}
		edited, count, err := in.apply(contents, scrub)
		return edited, fmt.Sprintf("Replaced %d.", count), err
	})
}

// apply looks for the old text in what the model can see, so that a match tells it nothing of a secret.
func (in editInput) apply(contents string, scrub func(string) string) (edited string, count int, err error) {
	// A model writes \n, whatever the file has.
	if lines := strings.Count(contents, "\n"); lines > 0 && lines == strings.Count(contents, "\r\n") {
		crlf := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")
		in.Old, in.New = crlf.Replace(in.Old), crlf.Replace(in.New)
	}
	seen := scrub(contents)
	count = strings.Count(seen, in.Old)
	switch {
	case count == 0:
		return "", 0, advise(errors.New("old does not occur in the file"),
			"Call read_file, and copy the text exactly, with its spaces.")
	case count > 1 && !in.All:
		return "", 0, advise(fmt.Errorf("old occurs %d times in the file", count),
			"Give more of the text around it, or set all.")
	case len(contents)+max(count, strings.Count(contents, in.Old))*(len(in.New)-len(in.Old)) > maxFile:
		return "", 0, fmt.Errorf("cannot write the edited file: %w", errLarge)
	}
	edited = strings.ReplaceAll(contents, in.Old, in.New)
	if seen != contents && scrub(edited) != strings.ReplaceAll(seen, in.Old, in.New) {
		return "", 0, advise(errors.New("the edit would touch a secret in the file"),
			"Give a longer piece of text that leaves the secret's marker out.")
	}
	return edited, count, nil
}
