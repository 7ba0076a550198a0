package changes

import (
	"bytes"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/cordon/cordon/internal/fsat"
)

// randomFile has data at a few places, and holes between them.
func randomFile(t *testing.T, random *rand.Rand) (*os.File, []byte) {
	t.Helper()
	f, err := os.CreateTemp(t.TempDir(), "")
	must(t, err)
	t.Cleanup(func() { must(t, f.Close()) })
	for range random.IntN(4) {
		_, err := f.WriteAt(bytes.Repeat([]byte{byte(random.IntN(3))}, random.IntN(2*chunkSize)), random.Int64N(8*chunkSize))
		must(t, err)
	}
	must(t, f.Truncate([]int64{0, 4 * chunkSize, random.Int64N(10 * chunkSize)}[random.IntN(3)]))
	contents, err := os.ReadFile(f.Name())
	must(t, err)
	return f, contents
}

func TestHolesChangeNeitherACopyNorADigest(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	contentsOf := map[string][]byte{}
	for range 200 {
		source, contents := randomFile(t, random)
		size := int64(len(contents))
		want, err := digest(source, size)
		must(t, err)
		if other, seen := contentsOf[want]; seen && !bytes.Equal(other, contents) {
			t.Fatal("two different files have one digest")
		}
		contentsOf[want] = contents
		for name, fill := range map[string]func(*os.File) error{
			"overwritten": func(f *os.File) error { return overwrite(f, source, size, func() error { return nil }) },
			"copied":      func(f *os.File) error { must(t, f.Truncate(0)); return fsat.CopyContents(f, source, size) },
			"filled in":   func(f *os.File) error { return os.WriteFile(f.Name(), contents, 0) },
		} {
			target, _ := randomFile(t, random)
			must(t, fill(target))
			got, err := os.ReadFile(target.Name())
			must(t, err)
			if sum, err := digest(target, size); err != nil || sum != want || !bytes.Equal(got, contents) {
				t.Fatalf("%s, a file of %d bytes has %d, equal: %v, same digest: %v (%v)", name, size, len(got), bytes.Equal(got, contents), sum == want, err)
			}
		}
	}
}
