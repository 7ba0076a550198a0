package changes

import (
	"bufio"
	"compress/zlib"
	"encoding/ascii85"
	"encoding/hex"
	"fmt"
	"hash"
	"io"
	"slices"
	"strings"
)

// writeBinaryPatch writes git's form for a binary change: both object names, and the whole new file.
func writeBinaryPatch(patch *strings.Builder, before, after version, newHash func() hash.Hash) error {
	oldName, err := before.objectName(newHash())
	if err != nil {
		return err
	}
	newName, err := after.objectName(newHash())
	if err != nil {
		return err
	}
	fmt.Fprintf(patch, "index %s..%s\nGIT binary patch\nliteral %d\n", oldName, newName, after.size)
	lines := bufio.NewWriterSize(base85Lines{patch}, 1024*len(lineLengths))
	deflate := zlib.NewWriter(lines)
	err = after.writeTo(deflate)
	_, _ = deflate.Close(), lines.Flush() // a Builder takes all
	patch.WriteByte('\n')
	return err
}

const (
	lineLengths  = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	base85Digits = "0123456789" + lineLengths + "!#$%&()*+-;<=>?@^_`{|}~"
)

// base85Lines writes the lines of a binary patch. Each starts with its length, so any of them may be short.
type base85Lines struct{ patch *strings.Builder }

func (w base85Lines) Write(data []byte) (int, error) {
	for line := range slices.Chunk(data, len(lineLengths)) {
		w.patch.WriteByte(lineLengths[len(line)-1])
		for group := range slices.Chunk(line, 4) {
			// Git's base 85 is Adobe's with other digits, full groups, and no short form for zero.
			var word [4]byte
			copy(word[:], group)
			encoded := []byte("!!!!!")
			if word != [4]byte{} {
				ascii85.Encode(encoded, word[:])
			}
			for _, digit := range encoded {
				w.patch.WriteByte(base85Digits[digit-'!'])
			}
		}
		w.patch.WriteByte('\n')
	}
	return len(data), nil
}

func (v version) objectName(sum hash.Hash) (string, error) {
	if v.mode == "" {
		return strings.Repeat("0", 2*sum.Size()), nil
	}
	_, _ = io.WriteString(sum, fmt.Sprintf("blob %d\x00", v.size)) // a hash takes all
	err := v.writeTo(sum)
	return hex.EncodeToString(sum.Sum(nil)), err
}
