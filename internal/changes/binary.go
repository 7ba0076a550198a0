package changes

import (
	"bytes"
	"compress/zlib"
	"crypto/sha1"
	"encoding/ascii85"
	"fmt"
	"slices"
	"strings"
)

// binaryPatch returns git's form for a binary change: both object names, and the whole new file.
func binaryPatch(before, after version) string {
	var packed bytes.Buffer
	deflate := zlib.NewWriter(&packed)
	_, _ = deflate.Write([]byte(after.data)) // a Buffer takes all
	_ = deflate.Close()
	var patch strings.Builder
	fmt.Fprintf(&patch, "index %s..%s\nGIT binary patch\nliteral %d\n", before.objectName(), after.objectName(), len(after.data))
	const (
		lengths = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
		digits  = "0123456789" + lengths + "!#$%&()*+-;<=>?@^_`{|}~"
	)
	for line := range slices.Chunk(packed.Bytes(), len(lengths)) {
		patch.WriteByte(lengths[len(line)-1])
		for group := range slices.Chunk(line, 4) {
			// Git's base 85 is Adobe's with other digits, full groups, and no short form for zero.
			var word [4]byte
			copy(word[:], group)
			encoded := []byte("!!!!!")
			if word != [4]byte{} {
				ascii85.Encode(encoded, word[:])
			}
			for _, digit := range encoded {
				patch.WriteByte(digits[digit-'!'])
			}
		}
		patch.WriteByte('\n')
	}
	return patch.String() + "\n"
}

func (v version) objectName() string {
	if v.mode == "" {
		return strings.Repeat("0", 2*sha1.Size)
	}
	return fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(v.data), v.data)))
}
