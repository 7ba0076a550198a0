//go:build e2e

package e2e

import (
	"archive/tar"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

func TestImageImportReadsSkippableZstdFrames(t *testing.T) {
	t.Parallel()
	w := newWorld(t, userID)
	w.write("root.tar", string(w.tar(tarFile("etc/file", "root\n"))))
	plain := w.cordon("image", "import", "root.tar").succeeds().stdout
	w.host("pzstd -q <root.tar >root.tar.zst; od -An -tx1 -N4 root.tar.zst").prints(" 50 2a 4d 18\n")
	w.host("cordon image import root.tar.zst").prints(plain)
	// The last of the magic numbers, before and after the data.
	const frame = `printf '\137\052\115\030\002\0\0\0ab'`
	w.host("{ " + frame + "; zstd -q <root.tar; " + frame + "; } | cordon image import - root").prints(plain)
	w.host("head -c 40 root.tar.zst >cut.tar.zst")
	w.cordon("image", "import", "cut.tar.zst").refuses("unexpected EOF")
}

func TestImageImportDropsHardLinksToWhatItDrops(t *testing.T) {
	asEach(t, func(w *world) {
		w.saveImages("special.tar", map[string]v1.Image{"special": w.layeredImage(
			w.shellRoot(
				tarEntry{kind: tar.TypeFifo, name: "t/fifo"}, tarEntry{kind: tar.TypeChar, name: "t/char"},
				tarEntry{kind: tar.TypeBlock, name: "t/block"}, tarEntry{kind: tar.TypeFifo, name: "t/replaced"},
				tarHardLink("t/to-fifo", "t/fifo"), tarHardLink("t/to-char", "t/char"),
				tarFile("t/covered", "old\n"), tarSymlink("l", "t"),
			),
			[]tarEntry{
				tarHardLink("t/to-link", "t/to-fifo"), tarHardLink("t/covered", "l/block"),
				tarFile("t/replaced", "new\n"), tarHardLink("t/to-replaced", "t/replaced"),
			},
		)})
		w.cordon("image", "import", "special.tar").succeeds()
		w.onImage("special", "ls /t; cat /t/to-replaced").succeeds().prints("replaced\nto-replaced\nnew\n")

		w.write("dangling.tar", string(w.tar(
			tarEntry{kind: tar.TypeFifo, name: "etc/fifo"}, tarHardLink("etc/link", "etc/absent"),
		)))
		w.cordon("image", "import", "dangling.tar").refuses("link to /etc/absent")
	})
}
