package fsat

import (
	"slices"
	"strings"
	"unicode"

	"golang.org/x/sys/unix"
)

// ligatures are the letters that full case folding turns into several of ASCII.
var ligatures = map[rune]string{
	'ß': "ss", 'ẞ': "ss", 'ﬀ': "ff", 'ﬁ': "fi", 'ﬂ': "fl", 'ﬃ': "ffi", 'ﬄ': "ffl", 'ﬅ': "st", 'ﬆ': "st",
}

// MayAlias reports whether some file system that ignores case takes the two names for one.
func MayAlias(a, b string) bool { return strings.EqualFold(plainName(a), plainName(b)) }

// Fold returns a spelling that is the same for the names that MayAlias.
func Fold(name string) string {
	plain := plainName(name)
	if !isASCII(plain) { // the long s, for one, is small already
		plain = strings.ToUpper(plain)
	}
	return strings.ToLower(plain)
}

// plainName leaves out what such a file system passes over: ext4 the invisible characters, and FAT a final dot or space.
func plainName(name string) string {
	if !isASCII(name) {
		var plain strings.Builder
		for _, r := range name {
			if letters, ok := ligatures[r]; ok {
				plain.WriteString(letters)
			} else if !unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
				plain.WriteRune(r)
			}
		}
		name = plain.String()
	}
	for len(name) > 0 && (name[len(name)-1] == '.' || name[len(name)-1] == ' ') {
		name = name[:len(name)-1]
	}
	return name
}

// casefoldFlag is FS_CASEFOLD_FL.
const casefoldFlag = 0x40000000

// foldsByFlag are the file systems on which a folder ignores case only if it has that flag.
var foldsByFlag = []int64{unix.EXT4_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC, unix.TMPFS_MAGIC, unix.BTRFS_SUPER_MAGIC}

// IgnoresCase reports whether the folder at path may find a name under another spelling. In doubt it says yes.
func (d Dir) IgnoresCase(path string) bool {
	sub, err := d.Sub(path)
	if err != nil {
		return true
	}
	defer sub.Close()
	var system unix.Statfs_t
	if unix.Fstatfs(int(sub), &system) == nil && slices.Contains(foldsByFlag, system.Type) {
		flags, err := unix.IoctlGetUint32(int(sub), unix.FS_IOC_GETFLAGS)
		return err == nil && flags&casefoldFlag != 0 // a kernel that has no flags there has no such flag
	}
	// Elsewhere it is a mount option or the server's choice, which only a lookup shows.
	entries, _ := sub.list(NoLimit)
	for _, e := range entries {
		other := strings.ToUpper(e.Name)
		if other == e.Name {
			other = strings.ToLower(e.Name)
		}
		if other == e.Name || !isASCII(e.Name) {
			continue
		}
		_, err := sub.Stat(other)
		// The entry must have been there all the while: a command could have taken it away for that instant.
		if own, _ := sub.Stat(e.Name); own.Exists() {
			return !Absent(err)
		}
	}
	return true
}
