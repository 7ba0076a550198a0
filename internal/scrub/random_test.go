package scrub

import (
	"encoding/hex"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// reference marks the bytes of text that belong to a secret, by trying every
// spelling of every form at every offset.
func reference(secrets []Secret, text string) []bool {
	covered := make([]bool, len(text))
	for _, secret := range secrets {
		for _, f := range formsOf(secret) {
			for start := range len(text) {
				var try func(done int, rest string, at, skipped int)
				try = func(done int, rest string, at, skipped int) {
					if rest == "" {
						for i := start; i < at && done >= f.needed; i++ {
							covered[i] = true
						}
						if done < len(f.units) {
							for _, spelling := range f.units[done] {
								try(done+1, spelling, at, 0)
							}
						}
						return
					}
					if at == len(text) {
						return
					}
					if text[at] == rest[0] {
						try(done, rest[1:], at+1, 0)
					}
					if at > start && done <= f.needed && skipped < maxBreakLength &&
						(text[at] == '\r' || text[at] == '\n' || skipped > 0 && (text[at] == ' ' || text[at] == '\t')) {
						try(done, rest, at+1, skipped+1)
					}
				}
				try(0, "", start, 0)
			}
		}
	}
	return covered
}

// FuzzAgainstReference draws secrets from so few letters that they overlap, and
// prints whole and broken spellings of them.
func FuzzAgainstReference(f *testing.F) {
	for seed := range uint64(300) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		random := rand.New(rand.NewPCG(seed, 0))
		letters := []string{"ab", `a%\25`, "a \nb", "xyz/+?~é0123"}[random.IntN(4)]
		word := func(length int) (text string) {
			for range length {
				i := random.IntN(len(letters))
				text += letters[i : i+1]
			}
			return text
		}
		var secrets []Secret
		var forms []*form
		for range 1 + random.IntN(4) {
			secret := Secret{"KEY", "a" + word(random.IntN(2*depth))}
			secrets, forms = append(secrets, secret), append(forms, formsOf(secret)...)
		}
		var parts []string
		for range 8 {
			units := forms[random.IntN(len(forms))].units
			text := word(random.IntN(12)) + strings.Repeat("-", random.IntN(2)*random.IntN(3*depth*maxSpellingLength))
			for _, u := range units[:len(units)-random.IntN(2)*random.IntN(len(units))] {
				text += u[random.IntN(2)*random.IntN(len(u))]
			}
			cut := random.IntN(len(text) + 1)
			parts = append(parts, text[:cut], []string{"", "", "\n", "\r\n\t "}[random.IntN(4)]+text[cut:])
		}
		text := strings.Join(parts, "")
		var want []byte
		for i, covered := range reference(secrets, text) {
			if !covered {
				want = append(want, text[i])
			} else if !strings.HasSuffix(string(want), marker) {
				want = append(want, marker...)
			}
		}
		set := New(secrets)
		synctest.Test(t, func(t *testing.T) {
			for _, got := range []string{set.String(text), written(t, set, 0, parts...)} {
				for strings.Contains(got, marker+marker) {
					got = strings.ReplaceAll(got, marker+marker, marker)
				}
				if got != string(want) {
					t.Fatalf("secrets %q in %q\n got %q\nwant %q", secrets, parts, got, want)
				}
			}
		})
	})
}

func TestPrefilterStartsAgainWhenItIsFull(t *testing.T) {
	var secrets []Secret
	var text, want strings.Builder
	for part := range slices.Chunk(noise(12*maxStates/8), 12) {
		secret := hex.EncodeToString(part)
		secrets = append(secrets, Secret{"KEY", secret})
		filler := strings.Repeat("-", 2*depth*maxSpellingLength)
		text.WriteString(filler + secret)
		want.WriteString(filler + marker)
	}
	whole := New(secrets).stream()
	whole.add([]byte(text.String()))
	if got := whole.take(whole.search.offset); string(got) != want.String() || len(whole.prefilter.states) > maxStates {
		t.Errorf("%d markers for %d secrets, and %d states",
			strings.Count(string(got), marker), len(secrets), len(whole.prefilter.states))
	}
}
