package profiles

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/internal/fault"
)

const (
	durationPattern = `^([0-9.]+|\+?([0-9.]+(ns|us|µs|μs|ms|s|m|h))+)$`
	sizePattern     = `^ *[0-9.]+ *([KMGTkmgt][Ii]?)?[Bb]? *$`
	// maxSize is where a float64 stops holding every whole number.
	maxSize = 1 << 53
)

// number is zero for what is not one.
func number(text string) float64 {
	n, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil || math.IsNaN(n) {
		return 0
	}
	return n
}

// size reads units as coreutils does: K and KiB are 1024, KB is 1000. It is zero for what is no size.
func size(text string) int64 {
	text = strings.ToUpper(strings.TrimSpace(text))
	unit := strings.TrimLeft(text, "0123456789.")
	n := number(strings.TrimSuffix(text, unit))
	unit = strings.TrimSpace(unit)
	if unit != "" && unit != "B" {
		power := float64(strings.IndexByte("KMGT", unit[0]) + 1)
		switch rest := unit[1:]; {
		case power == 0:
			return 0
		case rest == "B":
			n *= math.Pow(1000, power)
		case rest == "" || rest == "I" || rest == "IB":
			n *= math.Pow(1024, power)
		default:
			return 0
		}
	}
	if n > maxSize {
		return 0
	}
	return int64(math.Round(n))
}

// sizeText, numberText and durationText are empty for zero, which is no limit.
func sizeText(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	unit := ""
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if bytes%1024 == 0 {
			bytes, unit = bytes/1024, larger
		}
	}
	return strconv.FormatInt(bytes, 10) + unit
}

func numberText(n float64) string {
	if n == 0 {
		return ""
	}
	return strconv.FormatFloat(n, 'f', -1, 64)
}

func durationText(d time.Duration) string {
	if d == 0 {
		return ""
	}
	return d.String()
}

func (k *key) amount(text string) float64 {
	if k.shape == shapeSize {
		return float64(size(text))
	}
	return number(text)
}

func (k *key) checkAmount(text string) error {
	const sizes = "write a number and a unit, such as 512MiB or 1.5GB"
	n, kind := k.amount(text), "number"
	if k.shape == shapeInteger {
		kind = "whole number"
	}
	switch {
	case k.shape == shapeSize && n == 0:
		return fault.New(quote(text)+" is not a size above zero", sizes)
	case k.shape == shapeSize && n < k.least:
		return fault.New(quote(text)+" is less than "+sizeText(int64(k.least)), sizes)
	case k.shape != shapeSize && (n < k.least || n > k.most), k.shape == shapeInteger && n != math.Trunc(n):
		return fault.New(quote(text)+" is not a "+kind+" from "+numberText(k.least)+" to "+numberText(k.most),
			"give one, or leave it out for no limit")
	}
	return nil
}

func classifyLimit(wanted, current float64) effect {
	if current != 0 && wanted > current {
		return widens
	}
	return restricts
}

func classifyAmount(b *baseline, s setting) effect {
	return classifyLimit(s.key.amount(s.text), s.key.amount(s.key.get(b.Profile)))
}

func classifyDuration(b *baseline, s setting) effect {
	return classifyLimit(float64(duration(s.text)), float64(duration(s.key.get(b.Profile))))
}
