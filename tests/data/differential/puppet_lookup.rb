# Looks up every key of every host with Puppet, in one process.
#
#   ruby puppet_lookup.rb SITE...
#
# A site has hiera.yaml and facts/HOST.yaml. Each gets one line of JSON, from its hosts to
# {"parameters": ...} or "refused". The CPU time of the lookups that found a value goes to standard error.
require 'json'
require 'puppet'
require 'tmpdir'

def unwrapped(value)
  case value
  when Puppet::Pops::Types::PSensitiveType::Sensitive then unwrapped(value.unwrap)
  when Hash then value.transform_values { |item| unwrapped(item) }
  when Array then value.map { |item| unwrapped(item) }
  else value
  end
end

def keys_of(site)
  files = Dir.glob('**/*.{yaml,json}', base: site).reject { |path| path.start_with?('facts/') || path == 'hiera.yaml' }
  data = files.map { |path| Puppet::Util::Yaml.safe_load_file(File.join(site, path), [Symbol]) }
  data.grep(Hash).flat_map(&:keys).map(&:to_s).uniq - ['lookup_options']
end

def cpu_seconds
  Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID)
end

def parameters(environment, host, facts, keys, times)
  node = Puppet::Node.new(host, environment: environment, facts: Puppet::Node::Facts.new(host, facts))
  node.merge(facts)
  node.trusted_data = Puppet::Context::TrustedInformation.new('remote', host, {}).to_h
  compiler = Puppet::Parser::Compiler.new(node)
  found = {}
  compiler.compile do |catalog|
    keys.each do |key|
      started = cpu_seconds
      invocation = Puppet::Pops::Lookup::Invocation.new(compiler.topscope)
      value = Puppet::Pops::Lookup.lookup(key.include?('.') ? "'#{key}'" : key, nil, :absent, true, nil, invocation)
      next if value == :absent

      times << (cpu_seconds - started)
      found[key] = unwrapped(value)
    end
    catalog
  end
  { 'parameters' => found }
rescue StandardError => error
  warn "#{host}: #{error.message}" if ENV['VERBOSE']
  'refused'
end

Dir.mktmpdir do |scratch|
  Puppet.initialize_settings(%w[confdir vardir codedir logdir rundir].flat_map { |name| ["--#{name}", scratch] })
  times = []
  ARGV.map { |site| File.expand_path(site) }.each do |site|
    keys = keys_of(site)
    environment = Puppet::Node::Environment.create(:production, [])
    configuration = Puppet::Settings::EnvironmentConf.load_from(site, [])
    loader = Puppet::Environments::Static.new(environment)
    loader.define_singleton_method(:get_conf) { |_name| configuration }
    Puppet.override(environments: loader, current_environment: environment) do
      hosts = Dir.glob(File.join(site, 'facts/*.yaml')).to_h do |path|
        host = File.basename(path, '.yaml')
        [host, parameters(environment, host, Puppet::Util::Yaml.safe_load_file(path), keys, times)]
      end
      puts JSON.generate(hosts, allow_nan: true)
    end
  end
  warn format('cpu_seconds %.3f', times.sum)
end
