package plan

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/tilde"
)

// HostCommand is a command of the user's that cordon runs outside the sandbox, in the root folder.
type HostCommand struct {
	Path      string
	Args, Env []string
}

// HostCommand finds the program of args. It refuses a command whose program, interpreter or arguments a sandbox
// could have changed, and leaves out the variables and PATH entries that lead to such files.
func (p *Plan) HostCommand(args []string) (HostCommand, error) {
	// A program that cordon runs must be looked at as it is now.
	own := *p
	own.files = hostFiles{}
	f := &planner{Plan: &own, Host: p.givenHost}
	c := HostCommand{Env: f.hostEnvironment()}
	for _, arg := range args {
		c.Args = append(c.Args, tilde.Expand(arg, f.Home))
	}
	var err error
	if c.Path, err = f.findHostProgram(c.Args[0]); err != nil {
		return c, err
	}
	for _, text := range slices.Concat([]string{c.Path, interpreterLine(f.resolve(c.Path).path)}, c.Args[1:]) {
		if file, area := f.namesWritable(text); file != "" {
			return c, writableProgram(file, area)
		}
	}
	return c, nil
}

func writableProgram(file, area string) error {
	return fault.New("it runs outside the sandbox, and a sandbox can change "+file+", by way of "+area,
		"keep the program and its files where no sandbox writes, such as in /usr/local/bin")
}

func (p *planner) findHostProgram(name string) (string, error) {
	switch {
	case path.IsAbs(name):
		return name, nil
	case strings.Contains(name, "/"):
		return "", fault.New(name+" is relative to a folder that a sandbox may write", "give a name on PATH, or an absolute path")
	}
	var passedOver error
	for dir := range strings.SplitSeq(getenv(p.Host.Env, "PATH"), ":") {
		program := dir + "/" + name
		if !path.IsAbs(dir) {
			continue
		}
		if found := p.resolve(program).file; !found.IsRegular() || found.Perm()&0o111 == 0 {
			continue
		}
		area := p.sandboxWritable(program)
		if area == "" {
			return program, nil
		}
		passedOver = cmp.Or(passedOver, writableProgram(program, area))
	}
	return "", cmp.Or(passedOver, fault.New(name+" is not on PATH", "install it, or give its absolute path"))
}

// hostEnvironment keeps a variable such as PYTHONPATH or BASH_ENV from loading a sandbox's files into the program.
func (p *planner) hostEnvironment() (env []string) {
	for _, variable := range p.Host.Env {
		name, value, _ := strings.Cut(variable, "=")
		if name == "PATH" {
			dirs := slices.DeleteFunc(strings.Split(value, ":"), func(dir string) bool {
				return !path.IsAbs(dir) || p.sandboxWritable(dir) != ""
			})
			env = append(env, "PATH="+strings.Join(dirs, ":"))
		} else if file, _ := p.namesWritable(value); file == "" {
			env = append(env, variable)
		}
	}
	return setenv(env, "PWD", "/")
}

// namesWritable returns a path in text that a sandbox could have changed, and the folder that lets it.
// The text may be one path, a list of them, or a line of options or of shell.
func (p *planner) namesWritable(text string) (file, area string) {
	words := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(" \t\n:=,;'\"<>|&()`", r) })
	_, optionValue, _ := strings.Cut(text, "=")
	for _, word := range slices.Concat([]string{text, optionValue}, strings.Split(text, ":"), words) {
		if rest, ok := strings.CutPrefix(word, "$HOME/"); ok {
			word = "~/" + rest
		}
		file = tilde.Expand(word, p.Home)
		if !path.IsAbs(file) {
			continue
		}
		if area := p.sandboxWritable(file); area != "" {
			return file, area
		}
	}
	return "", ""
}

// sandboxWritable returns a folder, around an absolute path or a link on its way, that this run's sandbox or
// an earlier one may write. It returns "" if there is none.
func (p *planner) sandboxWritable(file string) string {
	areas := slices.Clip(p.exposed)
	if workspace := p.resolve(cmp.Or(p.Project, p.Workspace)).path; !fsat.Within(p.resolve(p.Home).path, workspace) {
		areas = append(areas, workspace) // a plan with no sandbox has no areas
	}
	found := p.resolve(file)
	// The spelled path counts too: a folder that ".." leads out of can become a link.
	for _, step := range slices.Concat(found.links, []string{found.path}, p.foldersLeft(file)) {
		for dir := step; dir != "/"; dir = path.Dir(dir) {
			if slices.Contains(areas, dir) || p.isRecordedWritable(dir) {
				return dir
			}
		}
	}
	if slices.Contains(areas, "/") {
		return "/"
	}
	return ""
}

// foldersLeft returns the folders that a path enters, and leaves again by "..".
func (p *planner) foldersLeft(file string) (dirs []string) {
	for end := 0; ; end += len("/..") {
		i := strings.Index(file[end:]+"/", "/../")
		if i < 0 {
			return dirs
		}
		end += i
		dirs = append(dirs, p.resolve(file[:end]).path)
	}
}

// interpreterLine returns what follows the #! of a script.
func interpreterLine(program string) string {
	const longest = 256                        // the kernel reads no more
	head, _, _ := local.Peek(program, longest) // running it reports what is wrong
	line, _, _ := strings.Cut(string(head), "\n")
	if rest, isScript := strings.CutPrefix(line, "#!"); isScript {
		return rest
	}
	return ""
}
