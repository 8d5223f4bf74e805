gen: -h --help --json -o --output --max-file-size --write-ties --force --trust-lock --only --seed --dtype --scaling --layout --slice --shard --init --shape --name --stream --offset --then --zero-rows --device --strict-device --threads --cpu-target --server --tls --tls-ca --tls-cert --tls-key --token-file --confirm
hash: -h --help --json --trust-lock --only --seed --dtype --scaling --layout --slice --shard --init --shape --name --stream --offset --then --zero-rows --device --strict-device --threads --cpu-target --server --tls --tls-ca --tls-cert --tls-key --token-file --confirm
stats: -h --help --json --bins --trust-lock --only --seed --dtype --scaling --layout --slice --shard --init --shape --name --stream --offset --then --zero-rows --device --strict-device --threads --cpu-target --server --tls --tls-ca --tls-cert --tls-key --token-file --confirm
lock: -h --help --json -o --output --check --only --seed --dtype --scaling --init --shape --name --stream --offset --then --zero-rows --device --strict-device --threads --cpu-target --server --tls --tls-ca --tls-cert --tls-key --token-file --confirm
verify: -h --help --json --trust-lock --lock --manifest --only --seed --dtype --scaling --layout --shard --init --shape --name --stream --offset --then --zero-rows --device --strict-device --threads --cpu-target --server --tls --tls-ca --tls-cert --tls-key --token-file --confirm
audit: -h --help --json --threads --manifest --lock --only --layout
diff: -h --help --json --trust-lock --only --seed --dtype --scaling --layout --device --strict-device --threads --cpu-target --server --tls --tls-ca --tls-cert --tls-key --token-file --confirm
info: -h --help --json --device --strict-device --threads --cpu-target --server --tls --tls-ca --tls-cert --tls-key --token-file --confirm
selftest: -h --help --json
bench: -h --help --json --device --strict-device --threads --cpu-target
sameseed-server: -h --help --version --listen --metrics-listen --health-listen --device --strict-device --threads --cpu-target --tls-cert --tls-key --tls-client-ca --token-file --memory-budget --max-active --max-queue --max-work --cached-checksums --max-message-size --stall-timeout --drain-timeout --probe
