package intercept

import (
	"bufio"
	"encoding/binary"
	"io"
	"math"

	"github.com/cordon/cordon/internal/scrub"
)

// The first two bytes of a frame, from RFC 6455.
const (
	finalBit     = 0x80
	reservedBits = 0x70
	controlBit   = 0x08
	maskedBit    = 0x80
	maxShort     = 125
	length16     = 126
	length64     = 127
)

// webSocket scrubs the frames that a server sends. A message in one frame keeps that frame. One in several is cut anew,
// because a secret may span them and the end of each may have to wait.
type webSocket struct {
	source  *bufio.Reader
	mask    *scrub.Mask
	payload payload
	// opcode is that of the next data frame to be sent.
	opcode byte
}

func scrubWebSocket(source io.Reader, mask *scrub.Mask, stream *scrub.MaskStream) io.Reader {
	w := &webSocket{source: bufio.NewReader(source), mask: mask}
	w.payload = payload{source: w.source, stream: stream}
	return &pieces{next: w.next}
}

func (w *webSocket) next() ([]byte, error) {
	if w.payload.left == 0 {
		first, length, err := readFrameHeader(w.source)
		if err != nil {
			return nil, err
		}
		if first&controlBit != 0 {
			return w.control(first, length)
		}
		if !w.payload.continued {
			w.opcode = first &^ finalBit
		}
		w.payload.left, w.payload.continued = length, first&finalBit == 0
		if !w.payload.continued {
			return w.payload.next(frameHeader(finalBit|w.opcode, length+int64(w.payload.stream.Held())))
		}
	}
	part, err := w.payload.next(nil)
	if w.payload.continued && len(part) > 0 {
		part, w.opcode = append(frameHeader(w.opcode, int64(len(part))), part...), 0
	}
	return part, err
}

func (w *webSocket) control(first byte, length int64) ([]byte, error) {
	if length > maxShort || first&finalBit == 0 {
		return nil, unscrubbable("a WebSocket control frame is malformed")
	}
	data := make([]byte, length)
	if _, err := io.ReadFull(w.source, data); err != nil {
		return nil, err
	}
	return append(frameHeader(first, length), w.mask.String(string(data))...), nil
}

func readFrameHeader(source io.Reader) (first byte, length int64, err error) {
	var start [2]byte
	if _, err := io.ReadFull(source, start[:]); err != nil {
		return 0, 0, err
	}
	if start[0]&reservedBits != 0 || start[1]&maskedBit != 0 {
		return 0, 0, unscrubbable("a WebSocket frame is compressed or masked")
	}
	var number [8]byte
	switch start[1] {
	case length16:
		_, err = io.ReadFull(source, number[6:])
	case length64:
		_, err = io.ReadFull(source, number[:])
	default:
		number[7] = start[1]
	}
	size := binary.BigEndian.Uint64(number[:])
	if size > math.MaxInt64/2 {
		return 0, 0, unscrubbable("a WebSocket frame is too long")
	}
	return start[0], int64(size), err
}

func frameHeader(first byte, length int64) []byte {
	switch {
	case length <= maxShort:
		return []byte{first, byte(length)}
	case length <= math.MaxUint16:
		return binary.BigEndian.AppendUint16([]byte{first, length16}, uint16(length))
	}
	return binary.BigEndian.AppendUint64([]byte{first, length64}, uint64(length))
}
