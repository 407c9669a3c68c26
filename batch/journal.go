package batch

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/gofrs/flock"
)

const (
	formatName    = "ratepace-results"
	formatVersion = 1
)

// A heading is the first line of a results file.
type heading struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	Run     string `json:"run"` // random; sets this run's idempotency keys apart
}

// A journal is an open results file. It is only ever appended to, and is safe
// for concurrent use.
type journal struct {
	run  string
	lock *flock.Flock
	file *os.File

	mu      sync.Mutex
	written int   // lines appended
	err     error // the first failure; a line after a torn one would hide the tear

	syncMu sync.Mutex
	synced int // lines known to be on disk
}

// openJournal locks the file at path, creating it if need be, and passes the
// records that it holds to replay, oldest first.
func openJournal(path string, replay func(*record)) (*journal, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, errors.New("not a regular file, so a run could not resume from it")
	}
	lockPath := path
	if runtime.GOOS == "windows" {
		lockPath += ".lock" // there, a lock shuts out the holder's other handles too
	}
	j := &journal{lock: flock.New(lockPath, flock.SetFlag(os.O_CREATE|os.O_RDWR))}
	locked, err := j.lock.TryLock()
	if err != nil {
		return nil, err
	}
	if !locked {
		return nil, ErrLocked
	}
	if j.file, err = os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600); err != nil {
		return nil, errors.Join(err, j.lock.Unlock())
	}
	if err = j.load(replay); err == nil && j.run == "" {
		err = j.begin()
	}
	if err == nil {
		err = j.file.Sync() // a killed run may have left its last lines unsynced
	}
	if err != nil {
		_ = j.close()
		return nil, err
	}
	return j, nil
}

// load reads the file and leaves it ready for appending. It alters nothing but
// an unfinished last line.
func (j *journal) load(replay func(*record)) error {
	r := bufio.NewReader(j.file)
	var offset int64
	for number := 1; ; number++ {
		raw, err := r.ReadBytes('\n')
		if err != nil && err != io.EOF {
			return err
		}
		last := err == io.EOF
		text := bytes.TrimSpace(bytes.TrimPrefix(raw, byteOrderMark))
		if last && j.torn(text) {
			if err := j.file.Truncate(offset); err != nil {
				return err
			}
			_, err := j.file.Seek(offset, io.SeekStart)
			return err
		}
		if err := j.read(text, replay); err != nil {
			return fmt.Errorf("line %d: %w", number, err)
		}
		if last {
			_, err := j.file.WriteString("\n")
			return err
		}
		offset += int64(len(raw))
	}
}

// torn reports whether text, which no newline follows, is what remains of an
// interrupted write. Until the heading is read the file may be someone else's,
// so only the start of a heading counts.
func (j *journal) torn(text []byte) bool {
	start := []byte(`{"format":"` + formatName + `"`)
	ours := j.run != "" || bytes.HasPrefix(start, text) || bytes.HasPrefix(text, start)
	return ours && !json.Valid(text)
}

func (j *journal) read(text []byte, replay func(*record)) error {
	switch {
	case len(text) == 0:
	case j.run == "":
		var h heading
		err := json.Unmarshal(text, &h)
		if h.Format == formatName && h.Version > formatVersion {
			return fmt.Errorf("format version %d needs a newer release of ratepace", h.Version)
		}
		if err != nil || h.Format != formatName || h.Run == "" {
			return errors.New("not a ratepace results file; it was left as it is")
		}
		j.run = h.Run
	default:
		var rec record
		if err := json.Unmarshal(text, &rec); err != nil {
			return fmt.Errorf("damaged record: %w", err)
		}
		if rec.ID == "" || rec.State == stateNew {
			return errors.New(`damaged record: no "id" or no "state"`)
		}
		replay(&rec)
	}
	return nil
}

// begin starts a new run in an empty file.
func (j *journal) begin() error {
	j.run = rand.Text()
	if err := json.NewEncoder(j.file).Encode(heading{formatName, formatVersion, j.run}); err != nil {
		return err
	}
	// The file's name must survive a power cut too. Not every system can sync
	// a directory, and those that cannot have no other way to ask.
	if dir, err := os.Open(filepath.Dir(j.file.Name())); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
	return nil
}

// append writes rec, which from then on survives the death of the process.
func (j *journal) append(rec *record) error {
	var line bytes.Buffer
	enc := json.NewEncoder(&line)
	enc.SetEscapeHTML(false)
	if err := enc.Encode(rec); err != nil {
		return j.fail(err)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.err == nil {
		_, err := j.file.Write(line.Bytes())
		j.written++
		return j.failLocked(err)
	}
	return j.err
}

// sync makes the lines appended so far survive a power cut. Callers that
// arrive together share one flush.
func (j *journal) sync() error {
	needed := j.count()
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	var err error
	if j.synced < needed {
		j.synced = j.count()
		err = j.file.Sync()
	}
	return j.fail(err)
}

func (j *journal) count() int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.written
}

// fail notes err, which may be nil, and returns the journal's first failure.
func (j *journal) fail(err error) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.failLocked(err)
}

func (j *journal) failLocked(err error) error {
	if j.err == nil && err != nil {
		j.err = fmt.Errorf("batch: writing the results: %w", err)
	}
	return j.err
}

func (j *journal) close() error {
	return errors.Join(j.file.Close(), j.lock.Unlock())
}
