package planted

import (
	"errors"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
)

// notTheUsers are the system's folders and the temporary ones. Root can write them all, so ownership cannot tell.
var notTheUsers = []string{
	"/bin", "/boot", "/dev", "/etc", "/gnu", "/lib", "/lib32", "/lib64", "/libx32", "/nix", "/opt", "/proc", "/run", "/sbin",
	"/snap", "/sys", "/tmp", "/usr", "/var/cache", "/var/lib", "/var/log", "/var/tmp",
}

// anywhere is the destination of a path that leads to where its follower happens to stand.
const anywhere = "/proc/self/cwd"

// destinationOf returns where a path leads on the host. passed, if set, sees each link on the way.
func (n *names) destinationOf(start string, passed func(link string)) string {
	isFree := false
	destination := fsat.Follow(start, func(file string) string {
		// Each process has links of its own there. /dev/stdout is one, and is harmless unless a path goes on from it.
		if fsat.Within(file, "/proc") {
			name := path.Base(file)
			isFree = isFree || name == "cwd" || name == "root" || name == "task" || path.Base(path.Dir(path.Dir(file))) == "fd"
			return ""
		}
		target, _ := fsat.Host.Readlink(file)
		if target != "" && passed != nil {
			passed(file)
		}
		return target
	})
	if isFree {
		return anywhere
	}
	return destination
}

// dangerOf says why a link must not stay, or returns "". A redirection in the user's shell would write through it.
func (n *names) dangerOf(link, destination string) string {
	switch {
	case destination == "" || isToolchainLink(link, destination):
		return ""
	case n.rootOf(destination) != "":
		if n.isClosedFile(destination) && path.Base(link) != path.Base(destination) {
			return "it is a link to the protected file " + destination
		}
	case destination == anywhere || n.isUsers(destination):
		return "it is a link to " + destination + ", which is outside the writable roots"
	}
	return ""
}

// isToolchainLink is true of a virtual environment's interpreter, wherever that is installed.
func isToolchainLink(link, destination string) bool {
	isPython := func(file string) bool {
		return slices.ContainsFunc([]string{"python", "pypy", "graalpy", "𝜋thon"}, func(prefix string) bool {
			return strings.HasPrefix(path.Base(file), prefix)
		})
	}
	if path.Base(path.Dir(link)) != "bin" {
		return false
	}
	info, _ := fsat.Host.Stat(destination)
	return isPython(link) && isPython(destination) ||
		path.Base(link) == path.Base(destination) && info.IsRegular() && info.Perm()&0o100 != 0
}

// isClosedFile leaves out folders and prompts, which projects share among their agents by links.
func (n *names) isClosedFile(file string) bool {
	if !isWithinAny(file, n.Closed) && !strings.Contains(file, "/.git/") || strings.HasSuffix(file, ".md") {
		return false
	}
	info, _ := fsat.Host.Stat(file)
	return !info.IsDir()
}

func (n *names) isUsers(file string) bool {
	if n.Home != "/" && fsat.Within(file, n.Home) {
		return true
	}
	if isWithinAny(file, notTheUsers) {
		return false
	}
	for ; file != "/"; file = path.Dir(file) {
		if err := unix.Access(file, unix.W_OK); !fsat.Absent(err) {
			return err == nil
		}
	}
	return false
}

// maxSearched bounds the search for older links, which every install with pnpm brings.
const maxSearched = 200_000

var errEnough = errors.New("the search is over")

// takeBridges takes the command's links through which an older link has come to lead out. Each of the two may be
// harmless by itself, or lie in a dependency folder.
func (c *cleanUp) takeBridges() {
	count := 0
	c.walkRoots(func(_ fsat.Dir, e fsat.Entry, file string) error {
		count++
		switch {
		case len(c.bridges) == 0 || count > maxSearched:
			return errEnough
		case c.marks[strings.ToLower(e.Name)] == dependencyMark && e.Type == unix.S_IFDIR, e.Name == ".git":
			return errSkip
		case e.Type != unix.S_IFLNK:
			return nil
		}
		bridge := ""
		destination := c.destinationOf(file, func(link string) {
			if c.bridges[link] && link != file {
				bridge = link
			}
		})
		if bridge != "" && c.dangerOf(file, destination) != "" {
			delete(c.bridges, bridge)
			c.in(path.Dir(bridge), func(dir fsat.Dir) error {
				at := site{dir: dir, name: path.Base(bridge), path: bridge}
				return c.take(at, "through it the link "+file+" leads to "+destination, nil)
			})
		}
		return nil
	})
}
