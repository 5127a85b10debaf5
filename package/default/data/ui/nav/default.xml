<nav search_view="search" color="#1F5F8B">
  <view name="start" default="true"/>
  <view name="alerts"/>
  <view name="rules"/>
  <view name="deploy"/>
  <view name="health"/>
  <view name="search"/>
</nav>
