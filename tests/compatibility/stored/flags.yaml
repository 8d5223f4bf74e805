gen: -h --help --json -o --output --max-file-size --write-ties --only --seed --dtype --scaling --slice --shard --init --shape --name --stream --offset --then --zero-rows --device --threads --cpu-target --server --tls --tls-ca --tls-cert --tls-key --token-file --confirm
hash: -h --help --json --only --seed --dtype --scaling --slice --shard --init --shape --name --stream --offset --then --zero-rows --device --threads --cpu-target --server --tls --tls-ca --tls-cert --tls-key --token-file --confirm
stats: -h --help --json --bins --only --seed --dtype --scaling --slice --shard --init --shape --name --stream --offset --then --zero-rows --device --threads --cpu-target --server --tls --tls-ca --tls-cert --tls-key --token-file --confirm
lock: -h --help --json -o --output --check --only --seed --dtype --scaling --init --shape --name --stream --offset --then --zero-rows --device --threads --cpu-target --server --tls --tls-ca --tls-cert --tls-key --token-file --confirm
verify: -h --help --json --lock --manifest --only --seed --dtype --scaling --init --shape --name --stream --offset --then --zero-rows --device --threads --cpu-target --server --tls --tls-ca --tls-cert --tls-key --token-file --confirm
diff: -h --help --json --only --seed --dtype --scaling --device --threads --cpu-target --server --tls --tls-ca --tls-cert --tls-key --token-file --confirm
info: -h --help --json --device --threads --cpu-target --server --tls --tls-ca --tls-cert --tls-key --token-file --confirm
selftest: -h --help --json
bench: -h --help --json --device --threads --cpu-target
