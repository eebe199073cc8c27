package records

import (
	"bytes"
	"context"
	"fmt"
	"hash/crc32"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/muster/muster/internal/fault"
	"github.com/muster/muster/internal/storage"
)

// formatVersion is that of every record, and through the manifest, of a checkpoint's files.
const formatVersion = 1

// A record is this line, with the version and the checksum of the JSON that follows.
const headFormat = "muster record %d crc32 %08x"

func encode(record proto.Message) ([]byte, error) {
	body, err := protojson.Marshal(record)
	return append(fmt.Appendf(nil, headFormat+"\n", formatVersion, crc32.ChecksumIEEE(body)), body...), err
}

func write(ctx context.Context, store storage.Store, name string, record proto.Message) error {
	data, err := encode(record)
	if err != nil {
		return err
	}
	return storage.Write(ctx, store, name, data)
}

// read gives DataLoss for a damaged record, and fs.ErrNotExist for a missing one.
func read(ctx context.Context, store storage.Store, name string, record proto.Message) error {
	data, err := storage.Read(ctx, store, name)
	if err != nil {
		return err
	}
	head, body, _ := bytes.Cut(data, []byte("\n"))
	var version int
	var sum uint32
	fields, _ := fmt.Sscanf(string(head), headFormat, &version, &sum)
	if fields > 0 && version != formatVersion {
		return fault.Because(fault.UnknownVersion, codes.FailedPrecondition,
			"%s has format version %d, and this build reads version %d: use the build that wrote it", name, version, formatVersion)
	}
	if fields < 2 || sum != crc32.ChecksumIEEE(body) {
		return fault.Because(fault.CheckpointsDamaged, codes.DataLoss, "%s is damaged: its checksum does not match", name)
	}
	// It is as it was written, so falling back to an older one would throw good work away.
	if err := protojson.Unmarshal(body, record); err != nil {
		return fault.Because(fault.UnknownVersion, codes.FailedPrecondition,
			"%s holds what this build cannot read (%v): use the build that wrote it", name, err)
	}
	return nil
}
