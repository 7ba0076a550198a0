package fsat

import (
	"path"
	"strings"
)

// maxFollowed is how many links the kernel follows in one path.
const maxFollowed = 40

// Follow says where an absolute path leads, or would lead once its missing folders are made. It opens nothing:
// readlink is asked about each path on the way, and returns "" unless that is a link. A loop leads to "".
func Follow(start string, readlink func(path string) string) string {
	at, rest := "/", start
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next, target := path.Join(at, name), ""
		if name != "" && name != "." && name != ".." {
			target = readlink(next)
		}
		switch {
		case target == "":
			at = next
			continue
		case links == maxFollowed:
			return ""
		case path.IsAbs(target):
			at = "/"
		}
		links, rest = links+1, target+"/"+rest
	}
	return at
}
