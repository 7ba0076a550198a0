package commands

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/cordon/cordon/internal/fsat"
)

const overwritesDisk = "overwrites a disk"

// systemFolders are those without which a system does not start.
var systemFolders = []string{
	"/bin", "/boot", "/dev", "/etc", "/home", "/lib", "/lib64", "/root", "/sbin", "/usr", "/usr/bin", "/usr/lib", "/var",
}

// diskPrefixes follow /dev/. A loop device is left out: it is usually an image that is being made.
var diskPrefixes = []string{"sd", "hd", "vd", "xvd", "nvme", "mmcblk", "md", "dm-", "mapper/", "disk/", "block/", "root"}

// destructiveEffect says what a plainly destructive command does, or returns "".
func (j *evaluator) destructiveEffect(words []word) string {
	name, args := words[0].program(), words[1:]
	switch name {
	case "rm":
		if hasOption(args, "rR", "--recursive") {
			return j.removal(operands(args))
		}
	case "find":
		return j.removal(findRemoves(args))
	case "chmod", "chown", "chgrp":
		if hasOption(args, "R", "--recursive") && slices.ContainsFunc(operands(args), func(w word) bool {
			return j.wholeFolder(w) == "/"
		}) {
			return "changes every file of the system"
		}
	default:
		if slices.ContainsFunc(overwritten(name, args), j.isDisk) {
			return overwritesDisk
		}
	}
	return ""
}

// wholeFolder returns the folder that w names all of: itself, or the one before a final /*.
func (j *evaluator) wholeFolder(w word) string {
	target := j.absolute(w)
	if w.glob && strings.Trim(path.Base(target), "*") == "" {
		return path.Dir(target)
	}
	return target
}

// dotGlobs are the usual ways to match every hidden name.
var dotGlobs = []string{".*", ".?*", ".??*", ".[!.]*", ".[^.]*"}

// takesHome reports whether home goes with a folder, or with its /* if starred.
func takesHome(home, folder string, starred bool) bool {
	if home == folder || !fsat.Within(home, folder) {
		return home == folder
	}
	// CI jobs keep a home among temporary files, or in a hidden folder of the checkout, which * leaves.
	return !fsat.Within(folder, "/tmp") && !fsat.Within(folder, "/var/tmp") &&
		(!starred || !strings.HasPrefix(home, folder+"/."))
}

func (j *evaluator) removal(targets []word) string {
	if len(targets) == 0 {
		return ""
	}
	homes := []string{j.Home}
	if resolved, err := filepath.EvalSymlinks(j.Home); err == nil {
		homes = append(homes, resolved)
	}
	// Containers often have HOME=/tmp, which is there to be emptied.
	homes = slices.DeleteFunc(homes, func(home string) bool { return home == "/tmp" })
	inHome := map[string]bool{}
	for _, w := range targets {
		switch target := j.wholeFolder(w); {
		case target == "":
		case target == "/":
			return "removes every file"
		case slices.ContainsFunc(homes, func(home string) bool { return takesHome(home, target, target != j.absolute(w)) }):
			return "removes the home folder"
		case slices.Contains(systemFolders, target):
			return "removes " + target
		case slices.Contains(homes, path.Dir(target)):
			if w.glob && slices.Contains(dotGlobs, path.Base(target)) {
				return "removes the home folder's hidden files"
			}
			inHome[path.Base(target)] = true
		}
	}
	// The caller's shell may have expanded ~/* already.
	const several = 3
	if len(inHome) >= several && j.withinBudget(maxWork/100) {
		entries, _ := os.ReadDir(j.Home) // a home that cannot be listed was not expanded
		entries = slices.DeleteFunc(entries, func(e os.DirEntry) bool { return e.Name()[0] == '.' })
		if len(entries) >= several && !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return !inHome[e.Name()] }) {
			return "removes all that the home folder holds"
		}
	}
	return ""
}

// findLimits are the tests of a find that go by no file's name, age or size.
type findLimits struct {
	// shallow is -maxdepth, and deep a -mindepth above 1.
	shallow, deep bool
	// kind is the argument of -type.
	kind string
}

// someFiles reports whether files are left even if each folder found is removed with all that it holds.
func (l findLimits) someFiles() bool {
	return l.shallow && (l.deep || l.kind == "f") || l.deep && l.kind == "d"
}

// findsAll returns the folders of a find that has no other tests before its action, and the words from that on.
func findsAll(args []word) (folders []word, limits findLimits, action []word) {
	for len(args) > 0 && hasWord(args[:1], "-H", "-L", "-P") {
		args = args[1:]
	}
	for len(args) > 0 && !args[0].option() && !hasWord(args[:1], "!", "(") {
		folders, args = append(folders, args[0]), args[1:]
	}
	if folders == nil {
		folders = []word{{text: "."}}
	}
	for i := 0; i < len(args); i++ {
		next := args[min(i+1, len(args)-1)].text
		switch args[i].text {
		case "-depth", "-xdev", "-mount", "-print", "-print0":
		case "-mindepth":
			i, limits.deep = i+1, next != "0" && next != "1"
		case "-maxdepth":
			i, limits.shallow = i+1, true
		case "-type":
			i, limits.kind = i+1, next
			if next != "f" && next != "d" {
				return nil, limits, nil
			}
		case "-delete", "-exec", "-execdir":
			return folders, limits, args[i:]
		default:
			return nil, limits, nil
		}
	}
	return folders, limits, nil
}

// findRemoves returns the folders of a find that removes what it finds, and has no test that spares some files.
func findRemoves(args []word) []word {
	folders, limits, action := findsAll(args)
	if len(action) == 0 || limits.someFiles() {
		return nil
	}
	removes, recursive := action[0].text == "-delete", false
	if end := slices.IndexFunc(action, func(w word) bool { return w.text == ";" || w.text == "+" }); end >= 0 {
		action = action[:end]
	}
	if !removes && len(action) > 1 && hasWord(action, "{}") {
		recursive = action[1].program() == "rm" && hasOption(action[2:], "rR", "--recursive")
		removes = action[1].program() == "rm" || action[1].program() == "shred"
	}
	// Only rm -r takes the files below the depth, or those in a folder.
	if recursive || removes && !limits.shallow && limits.kind != "d" {
		return folders
	}
	return nil
}

// overwritten returns the arguments that a command would format or write over.
func overwritten(name string, args []word) []word {
	var does bool
	switch name {
	case "dd":
		for _, w := range slices.Backward(args) {
			w.text, does = strings.CutPrefix(w.text, "of=")
			if does {
				return []word{w}
			}
		}
	case "cp":
		args = operands(args)
		if len(args) > 1 {
			return args[len(args)-1:]
		}
	case "mkfs", "mke2fs", "mkswap", "mkdosfs", "mkntfs", "blkdiscard", "shred", "tee":
		does = true
	case "wipefs":
		does = hasOption(args, "ao", "--all", "--offset") && !hasOption(args, "n", "--no-act")
	case "sgdisk":
		does = hasOption(args, "Zzo", "--zap-all", "--clear")
	case "sfdisk":
		does = hasWord(args, "--delete")
	case "badblocks":
		does = hasOption(args, "w")
	case "parted":
		does = hasWord(args, "mklabel", "mktable", "rm")
	case "cryptsetup":
		does = hasWord(args, "luksFormat", "luksErase", "erase")
	case "nvme":
		does = hasWord(args, "format", "sanitize")
	default:
		does = strings.HasPrefix(name, "mkfs.")
	}
	if !does {
		return nil
	}
	return operands(args)
}

func (j *evaluator) isDisk(w word) bool {
	// /dev/sd$x is a disk whatever x is.
	w.text, _, _ = strings.Cut(w.text, unknown)
	target := j.absolute(w)
	name, ok := strings.CutPrefix(target, "/dev/")
	if !ok || strings.HasPrefix(name, "loop") {
		return false
	}
	if slices.ContainsFunc(diskPrefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) {
		return true
	}
	// LVM names a volume /dev/GROUP/NAME.
	info, err := os.Stat(target)
	return err == nil && info.Mode().Type() == os.ModeDevice
}

// forksItself reports whether a function starts two or more of itself at once, before any test could end it.
func forksItself(name string, body *syntax.Stmt) bool {
	calls, together, tested := 0, false, false
	var visit func(s *syntax.Stmt, concurrent bool)
	visit = func(s *syntax.Stmt, concurrent bool) {
		if s == nil || tested {
			return
		}
		var inner []*syntax.Stmt
		switch concurrent = concurrent || s.Background; cmd := s.Cmd.(type) {
		case *syntax.CallExpr:
			if len(cmd.Args) > 0 && cmd.Args[0].Lit() == name {
				calls, together = calls+1, together || concurrent
			}
		case *syntax.Block:
			inner = cmd.Stmts
		case *syntax.Subshell:
			inner = cmd.Stmts
		case *syntax.BinaryCmd:
			inner, concurrent = []*syntax.Stmt{cmd.X, cmd.Y}, true
			tested = cmd.Op != syntax.Pipe && cmd.Op != syntax.PipeAll
		default:
			tested = true
		}
		for _, s := range inner {
			visit(s, concurrent)
		}
	}
	visit(body, false)
	return calls > 1 && together
}
