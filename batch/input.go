package batch

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxLine is the size of the longest input line, in bytes.
const maxLine = 32 << 20

var byteOrderMark = []byte("\uFEFF")

// An input is a file of requests that can be read more than once: to check it,
// and then to send it.
type input struct {
	r     io.ReadSeeker
	start int64
	spool *os.File // the copy of a stream that cannot seek, or nil
}

func openInput(r io.Reader) (*input, error) {
	if s, ok := r.(io.ReadSeeker); ok {
		if start, err := s.Seek(0, io.SeekCurrent); err == nil {
			return &input{r: s, start: start}, nil
		}
	}
	spool, err := os.CreateTemp("", "ratepace-input-")
	if err != nil {
		return nil, fmt.Errorf("batch: copying the input: %w", err)
	}
	// Where an open file can be unlinked, not even a crash leaves the copy behind.
	_ = os.Remove(spool.Name())
	in := &input{r: spool, spool: spool}

	// Copying by lines refuses an endless one at once instead of filling the disk.
	for _, err := range scanLines(io.TeeReader(r, spool)) {
		if err != nil {
			in.close()
			return nil, err
		}
	}
	return in, nil
}

func (in *input) close() {
	if in.spool != nil {
		_ = in.spool.Close()
		_ = os.Remove(in.spool.Name())
	}
}

// lines reads the input from its start.
func (in *input) lines() iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		if _, err := in.r.Seek(in.start, io.SeekStart); err != nil {
			yield(line{}, fmt.Errorf("batch: rewinding the input: %w", err))
			return
		}
		scanLines(in.r)(yield)
	}
}

// A line is a line of input that is not blank.
type line struct {
	number int    // from 1, counting blank lines as an editor does
	text   []byte // valid until the next line is read
}

// scanLines yields the lines of r as UTF-8. An error ends the sequence.
func scanLines(r io.Reader) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		s := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
		s.Buffer(nil, maxLine+len("\r\n"))
		s.Split(splitLines())
		number := 1
		for ; s.Scan(); number++ {
			// Joining files leaves byte-order marks in the middle.
			text := bytes.TrimSpace(bytes.TrimPrefix(s.Bytes(), byteOrderMark))
			if len(text) > 0 && !yield(line{number, text}, nil) {
				return
			}
		}
		switch err := s.Err(); {
		case errors.Is(err, bufio.ErrTooLong):
			yield(line{}, &LineError{number, fmt.Errorf("longer than the limit of %d MiB", maxLine>>20)})
		case err != nil:
			yield(line{}, fmt.Errorf("batch: reading the input: %w", err))
		}
	}
}

// splitLines is bufio.ScanLines, except that it searches each byte once. The
// decoder delivers 4 KiB at a time, which makes ScanLines quadratic in a line.
func splitLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}
