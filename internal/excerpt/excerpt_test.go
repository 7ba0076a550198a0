package excerpt

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestWriterKeepsBothEnds(t *testing.T) {
	const each = 1 << 10
	for _, size := range []int{0, 1, 2*each/3 - 1, 2*each/3 + 1, 3 * each} {
		for _, piece := range []int{1, 97, 4 * each} {
			w, whole := Writer{Each: each}, "<<"+strings.Repeat("€", size)+">>"
			for data := range slices.Chunk([]byte(whole), piece) {
				_, _ = w.Write(data)
			}
			text := w.String()
			if w.Cut() != (len(whole) > 2*each) || !w.Cut() && text != whole || len(w.tail) > 2*each {
				t.Fatalf("%d bytes in pieces of %d: cut is %v, %d are kept", len(whole), piece, w.Cut(), len(text))
			}
			if !w.Cut() {
				continue
			}
			head, rest, _ := strings.Cut(text, "\n")
			note, tail, _ := strings.Cut(rest, "\n")
			if !utf8.ValidString(text) || !strings.HasPrefix(whole, head) ||
				!strings.HasSuffix(whole, tail) || min(len(head), len(tail)) < each-3 ||
				note != fmt.Sprintf("[cordon: %d bytes left out]", len(whole)-len(head)-len(tail)) {
				t.Errorf("%d bytes in pieces of %d: %d, then %q, then %d", len(whole), piece, len(head), note, len(tail))
			}
		}
	}
}

func TestOfSplitsNoCharacter(t *testing.T) {
	for text, want := range map[string]string{
		"12345678":  "12345678",
		"123456789": "1234[cordon: 1 bytes left out]6789",
		"€€€€":      "€[cordon: 6 bytes left out]€",
	} {
		if got := Of(text, 8); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestStartCountsCharacters(t *testing.T) {
	for text, want := range map[string]string{"€€€": "€€€", "€€€€": "€€€…", "a\xffb": "a\xffb"} {
		if got := Start(text, 3); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
